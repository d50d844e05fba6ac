package mechanism

import (
	"bytes"
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

// Passwords is sasl.Config.Password.
type Passwords func(ctx context.Context, identifier []byte) (user string, password []byte, err error)

// knownToken is a delegation token as a server has found it.
type knownToken struct {
	sasl.Token
	user   string
	source Passwords
}

func (p Passwords) lookUp(ctx context.Context, identifier []byte) (knownToken, error) {
	user, password, err := p(ctx, identifier)
	if err == nil && (user == "" || len(password) == 0) { // as from a map that lacks the token
		err = errors.New("the server does not know this token")
	}
	return knownToken{sasl.Token{Identifier: identifier, Password: bytes.Clone(password)}, user, p}, err
}

func (t knownToken) recheck(ctx context.Context) error {
	now, err := t.source.lookUp(ctx, t.Identifier)
	if err == nil && (now.user != t.user || !bytes.Equal(now.Password, t.Password)) {
		return errors.New("the token's user or password has changed")
	}
	return err
}
