package mechanism

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

// DIGEST-MD5 (RFC 2831) has three tokens: the server's challenge, the client's
// response, and the server's proof. The user name is a delegation token's identifier,
// and the password its password, both in base64.

const (
	realm      = "default"
	firstCount = "00000001" // of the uses of a nonce; there is no second
)

// digest is what both sides know once the client has responded.
type digest struct {
	key                [md5.Size]byte
	nonce, cnonce, uri string
	level              sasl.Protection
	cipher             string
}

func (d *digest) deriveKey(username, realm string, password []byte) {
	secret := md5.Sum([]byte(username + ":" + realm + ":" + base64.StdEncoding.EncodeToString(password)))
	d.key = md5.Sum([]byte(string(secret[:]) + ":" + d.nonce + ":" + d.cnonce))
}

// proof is the client's with the method AUTHENTICATE, and the server's with none.
func (d *digest) proof(method string) string {
	request := method + ":" + d.uri
	if d.level != sasl.Authentication {
		request += ":" + strings.Repeat("0", 32)
	}
	return hexMD5(hex.EncodeToString(d.key[:]), d.nonce, firstCount, d.cnonce, d.level.String(), hexMD5(request))
}

func (d *digest) proves(method, theirs string) bool {
	return hmac.Equal([]byte(d.proof(method)), []byte(theirs))
}

func hexMD5(parts ...string) string {
	sum := md5.Sum([]byte(strings.Join(parts, ":")))
	return hex.EncodeToString(sum[:])
}

// result is for the side that sends in the direction out.
func (d *digest) result(theirs directives, out, in string) (*Result, error) {
	if d.level == sasl.Authentication {
		return &Result{Protection: d.level}, nil
	}
	buffer, err := strconv.Atoi(cmp.Or(theirs["maxbuf"], "65536"))
	if err != nil {
		return nil, errors.New("the peer's maxbuf is not a number")
	}
	size, err := maxPlain(buffer)
	if err != nil {
		return nil, err
	}
	layer := &digestLayer{out: d.direction(out, true), in: d.direction(in, false)}
	return &Result{Protection: d.level, Layer: layer, MaxPlain: size}, nil
}

type digestClient struct {
	digest
	token   sasl.Token
	ours    sasl.Protection
	pending *Result // set by the response, and returned after the server's proof
}

// DigestClient returns the side that holds a token. The uri names the service.
func DigestClient(token sasl.Token, uri string, p sasl.Protection) Mechanism {
	return &digestClient{digest: digest{uri: uri, cnonce: rand.Text()}, token: token, ours: p}
}

func (c *digestClient) Step(_ context.Context, token []byte) ([]byte, *Result, error) {
	if token == nil && c.pending == nil { // an empty token asks for the challenge
		return []byte{}, nil, nil
	}
	theirs, err := parseDirectives(token)
	if err != nil {
		return nil, nil, err
	}
	if c.pending == nil {
		response, err := c.respond(theirs)
		return response, nil, err
	}
	if !c.proves("", theirs["rspauth"]) {
		return nil, nil, errors.New("the server did not prove that it knows the token's password")
	}
	return nil, c.pending, nil
}

func (c *digestClient) respond(challenge directives) (response []byte, err error) {
	c.nonce = challenge["nonce"]
	if c.nonce == "" {
		return nil, errors.New("the server's challenge has no nonce")
	}
	c.level, err = strongest(c.ours, levelsOf(challenge["qop"]))
	if err != nil {
		return nil, err
	}
	username := base64.StdEncoding.EncodeToString(c.token.Identifier)
	c.deriveKey(username, challenge["realm"], c.token.Password)
	response = fmt.Appendf(nil, "charset=utf-8,username=%s,realm=%s,nonce=%s,nc=%s,cnonce=%s,digest-uri=%s,maxbuf=%d,response=%s,qop=%s",
		quote(username), quote(challenge["realm"]), quote(c.nonce), firstCount, quote(c.cnonce), quote(c.uri), maxBuffer, c.proof("AUTHENTICATE"), c.level)
	if c.level == sasl.Privacy {
		offered := listOf(challenge["cipher"])
		i := slices.IndexFunc(ciphers, func(name string) bool { return slices.Contains(offered, name) })
		if i < 0 {
			return nil, fmt.Errorf("the server offers the ciphers %.100q, and this client has only %q", challenge["cipher"], ciphers)
		}
		c.cipher = ciphers[i]
		response = append(response, ",cipher="+quote(c.cipher)...)
	}
	c.pending, err = c.result(challenge, toServer, toClient)
	return response, err
}

type digestServer struct {
	digest
	passwords Passwords
	ours      sasl.Protection
}

// DigestServer returns the side that checks a token. Its first step gives the challenge.
func DigestServer(passwords Passwords, uri string, p sasl.Protection) Mechanism {
	return &digestServer{digest: digest{uri: uri}, passwords: passwords, ours: p}
}

func (s *digestServer) Step(ctx context.Context, token []byte) ([]byte, *Result, error) {
	if s.nonce == "" {
		return s.challenge(), nil, nil
	}
	response, err := parseDirectives(token)
	if err != nil {
		return nil, nil, err
	}
	if err := s.readChoices(response); err != nil {
		return nil, nil, err
	}
	t, err := s.verify(ctx, response)
	if err != nil {
		return nil, nil, err
	}
	r, err := s.result(response, toClient, toServer)
	if err != nil {
		return nil, nil, err
	}
	r.User, r.Recheck = t.user, t.recheck
	return []byte("rspauth=" + s.proof("")), r, nil
}

func (s *digestServer) challenge() []byte {
	s.nonce = rand.Text()
	challenge := fmt.Appendf(nil, "realm=%s,nonce=%s,qop=%s,charset=utf-8,", quote(realm), quote(s.nonce), quote(s.ours.String()))
	if s.ours&sasl.Privacy != 0 {
		challenge = fmt.Appendf(challenge, "cipher=%s,", quote(strings.Join(ciphers, ",")))
	}
	return append(challenge, "algorithm=md5-sess"...)
}

func (s *digestServer) readChoices(response directives) error {
	s.cnonce, s.level = response["cnonce"], levelsOf(response["qop"])
	if s.level == sasl.Privacy {
		s.cipher = response["cipher"]
	}
	switch {
	case response["nonce"] != s.nonce || response["nc"] != firstCount || s.cnonce == "":
		return errors.New("the response is not to this connection's challenge")
	case !strings.EqualFold(response["digest-uri"], s.uri):
		return fmt.Errorf("the response is for the service %.100q, not %q", response["digest-uri"], s.uri)
	case s.level == sasl.Privacy && !slices.Contains(ciphers, s.cipher):
		return fmt.Errorf("the client chose the cipher %.100q, and this server has only %q", s.cipher, ciphers)
	}
	return checkChoice(s.ours, s.level)
}

func (s *digestServer) verify(ctx context.Context, response directives) (knownToken, error) {
	identifier, err := base64.StdEncoding.DecodeString(response["username"])
	if err != nil {
		return knownToken{}, errors.New("the token's identifier is not in base64")
	}
	t, err := s.passwords.lookUp(ctx, identifier)
	if err != nil {
		return t, err
	}
	s.deriveKey(response["username"], realm, t.Password)
	if !s.proves("AUTHENTICATE", response["response"]) {
		return t, errors.New("the token's password is wrong")
	}
	return t, nil
}
