package kerberos

import (
	"bytes"
	"crypto/hmac"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A wrap token (RFC 4121, 4.2.6.2) is a header and then, if it is sealed, the data
// and a copy of the header, encrypted; or else the data and a checksum of both.
//
//	05 04, flags, ff, extra count (2), right rotation (2), sequence number (8)
const (
	headerSize = 16

	sentByAcceptor = 1
	sealedFlag     = 2
	acceptorSubkey = 4
)

var (
	errDamaged  = errors.New("its checksum is wrong, so it was changed on the way")
	errSequence = errors.New("it is out of sequence, so tokens were dropped or repeated on the way")
)

// contextKeys is what the two sides have agreed on.
type contextKeys struct {
	key                             types.EncryptionKey
	fromAcceptor                    bool
	initiatorNumber, acceptorNumber int64 // of the first token of each
}

func (k contextKeys) forInitiator() (wrapper, error) {
	var flags byte
	if k.fromAcceptor {
		flags = acceptorSubkey
	}
	out, outErr := newCipher(k.key, keyusage.GSSAPI_INITIATOR_SEAL)
	in, inErr := newCipher(k.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	if outErr != nil {
		return wrapper{}, outErr
	}
	return wrapper{
		out: direction{aesCipher: out, flags: flags, number: uint64(uint32(k.initiatorNumber))},
		in:  direction{aesCipher: in, flags: flags | sentByAcceptor, number: uint64(uint32(k.acceptorNumber))},
	}, inErr
}

func (k contextKeys) forAcceptor() (wrapper, error) {
	w, err := k.forInitiator()
	return wrapper{out: w.in, in: w.out}, err
}

// wrapper is an established context. One goroutine owns each direction.
type wrapper struct{ out, in direction }

type direction struct {
	*aesCipher
	flags  byte
	number uint64
	header [headerSize]byte
}

func (w *wrapper) Wrap(dst, plain []byte, seal bool) []byte {
	d := &w.out
	d.header = [headerSize]byte{5, 4, d.flags, 0xff}
	header := d.header[:]
	binary.BigEndian.PutUint64(header[8:], d.number)
	d.number++
	if seal {
		header[2] |= sealedFlag
		return d.encrypt(append(dst, header...), plain, header)
	}
	checksum := d.checksum(plain, header)
	binary.BigEndian.PutUint16(header[4:], uint16(len(checksum)))
	return append(append(append(dst, header...), plain...), checksum...)
}

func (w *wrapper) Unwrap(token []byte) (plain []byte, sealed bool, err error) {
	d := &w.in
	if len(token) <= headerSize || token[0] != 5 || token[1] != 4 || token[2]&^sealedFlag != d.flags {
		return nil, false, errDamaged
	}
	header, body := token[:headerSize], token[headerSize:]
	rotateLeft(body, int(binary.BigEndian.Uint16(header[6:]))%len(body))
	clear(header[6:8]) // the rotation is not signed
	sealed = header[2]&sealedFlag != 0
	var intact bool
	if sealed {
		plain, intact = d.unseal(header, body)
	} else {
		plain, intact = d.verify(header, body)
	}
	if !intact {
		return nil, false, errDamaged
	}
	if binary.BigEndian.Uint32(header[12:]) != uint32(d.number) { // Java counts in 32 bits
		return nil, false, errSequence
	}
	d.number++
	return plain, sealed, nil
}

func (d *direction) unseal(header, body []byte) (plain []byte, intact bool) {
	plain, intact = d.decrypt(body)
	size := len(plain) - headerSize - int(binary.BigEndian.Uint16(header[4:]))
	if !intact || size < 0 || !bytes.HasSuffix(plain, header) {
		return nil, false
	}
	return plain[:size], true
}

func (d *direction) verify(header, body []byte) (plain []byte, intact bool) {
	size := len(body) - int(binary.BigEndian.Uint16(header[4:]))
	if size < 0 {
		return nil, false
	}
	clear(header[4:6]) // nor is the size of the checksum
	return body[:size], hmac.Equal(body[size:], d.checksum(body[:size], header))
}

func rotateLeft(b []byte, n int) {
	if n > 0 {
		slices.Reverse(b[:n])
		slices.Reverse(b[n:])
		slices.Reverse(b)
	}
}
