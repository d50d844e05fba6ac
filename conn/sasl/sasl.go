// Package sasl configures Kerberos and delegation tokens on the wires of Hadoop and
// HBase. Put a Config in hadoop.Wire or hbase.Wire. Package kerberos has the logins.
package sasl

import (
	"context"
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Config says how a client proves who it is, and how a server checks that. With
// none of Kerberos, Token and Password, a wire uses SIMPLE, which proves nothing.
type Config struct {
	// Kerberos is the login of a client or of a server.
	Kerberos Kerberos
	// Protection is the set of levels that this side accepts. A connection gets the
	// strongest that both accept, or fails. The default is Privacy alone.
	Protection Protection

	// ServerPrincipal is the server that a client with Kerberos expects, such as
	// "nn/_HOST@EXAMPLE.COM". _HOST stands for the host that is dialled, and the realm
	// may be left out. A Hadoop server names its principal, so there "*/_HOST" takes
	// any service of that host.
	ServerPrincipal string
	// Token supplies a client's delegation token for each new connection. If it
	// returns ErrNoToken, or the server takes no tokens, the client uses Kerberos.
	Token func(context.Context) (Token, error)

	// Password lets a server take tokens. It returns the user and the password of the
	// token with this identifier, which the peer has not yet proved to hold. The peer
	// is told the text of an error.
	Password func(ctx context.Context, identifier []byte) (user string, password []byte, err error)
	// MayActFor lets a peer that has proved its Identity with Kerberos act for another
	// user. By default none may.
	MayActFor func(peer dispatch.Peer, user string) bool
	// AllowSimple lets clients without credentials into a server that has Kerberos or
	// Password. They get no Identity, and no protection.
	AllowSimple bool
}

// ErrNoToken says that a client has no token for the server.
var ErrNoToken = errors.New("there is no delegation token")

// Token is a delegation token. Printing it leaves out the password.
type Token struct {
	Identifier []byte
	Password   []byte `json:"-"`
}

// Format implements fmt.Formatter.
func (t Token) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "token %x", t.Identifier) }

// Kerberos is a login. *kerberos.Login is one.
type Kerberos interface {
	// Principal returns the login's name, such as "nn/host.example.com@EXAMPLE.COM".
	Principal() string
	// Initiate starts a client's exchange with the server of that principal.
	Initiate(server string) SecurityContext
	// Accept starts a server's exchange.
	Accept() SecurityContext
}

// SecurityContext is one side of one connection, as in GSS-API. Once it is
// established, one goroutine may call Wrap while another calls Unwrap.
type SecurityContext interface {
	// Step takes the peer's token, and returns the one to send, if any. A client is told
	// the text of a server's error, unless that wraps dispatch.Unavailable.
	Step(ctx context.Context, token []byte) (reply []byte, established bool, err error)
	// Peer returns the principal that the other side has proved.
	Peer() string
	// Wrap adds a token to dst, in which plain is signed, and encrypted if seal is set.
	Wrap(dst, plain []byte, seal bool) []byte
	// Unwrap checks the peer's next token, and returns what it holds. It overwrites token.
	Unwrap(token []byte) (plain []byte, sealed bool, err error)
}
