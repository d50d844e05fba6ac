// Package mechanism has the two SASL mechanisms of Hadoop and HBase, GSSAPI and
// DIGEST-MD5, as client and as server. They turn tokens into tokens, and know
// nothing of sockets or of either wire.
package mechanism

import (
	"context"
	"errors"
	"fmt"
	"math/bits"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

const (
	// maxBuffer is the size of token that this side asks for, as Java does.
	maxBuffer = 65536
	// overhead is more than any token adds to what it holds.
	overhead = 128
)

var (
	errOver     = errors.New("the peer went on after the end of the SASL exchange")
	errDamaged  = errors.New("its checksum is wrong, so it was changed on the way")
	errSequence = errors.New("it is out of sequence, so tokens were dropped or repeated on the way")
)

// Mechanism is one side of one exchange.
type Mechanism interface {
	// Step takes the peer's token, and returns the one to send, or nil if there is
	// none. The first step of the side that opens takes nil. The result is nil
	// until the exchange is complete.
	Step(ctx context.Context, token []byte) (reply []byte, r *Result, err error)
}

// Result is what an exchange has established.
type Result struct {
	// User is who the client has proved to be. Only a server has it.
	User string
	// Recheck says why the client's token is no longer good. Only a server of tokens has it.
	Recheck    func(context.Context) error
	Protection sasl.Protection
	// Layer protects all that follows. It is nil at sasl.Authentication.
	Layer Layer
	// MaxPlain is the most that the peer wants in one token.
	MaxPlain int
}

// Layer makes and checks tokens. One goroutine calls Wrap while another calls Unwrap.
type Layer interface {
	Wrap(dst, plain []byte) []byte
	// Unwrap overwrites token.
	Unwrap(token []byte) ([]byte, error)
}

// strongest picks a client's level from those on offer.
func strongest(ours, offered sasl.Protection) (sasl.Protection, error) {
	both := ours & offered
	if both == 0 {
		return 0, fmt.Errorf("the server offers the protection %q, and this client accepts only %q; see sasl.Config.Protection", offered, ours)
	}
	return 1 << (bits.Len8(uint8(both)) - 1), nil
}

// checkChoice is a server's look at the level that a client has picked.
func checkChoice(ours, chosen sasl.Protection) error {
	if bits.OnesCount8(uint8(chosen)) != 1 || ours&chosen == 0 {
		return fmt.Errorf("the client chose the protection %q, and this server accepts only %q", chosen, ours)
	}
	return nil
}

// maxPlain returns how much fits a peer's buffer.
func maxPlain(buffer int) (int, error) {
	if buffer < 2*overhead {
		return 0, fmt.Errorf("the peer takes tokens of only %d bytes", buffer)
	}
	return min(buffer, maxBuffer) - overhead, nil
}
