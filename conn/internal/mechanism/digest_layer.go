package mechanism

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/binary"
	"hash"
	"slices"
)

// A token is the data, padding for 3DES and a checksum, all of which auth-conf
// encrypts, and then a trailer with the token's number.

const (
	toServer = "client-to-server"
	toClient = "server-to-client"

	macSize     = 10
	trailerSize = 6
)

// ciphers are those of RFC 2831 with full-length keys, in Java's order of preference.
var ciphers = []string{"3des", "rc4"}

// direction is the state of the tokens that go one way.
type direction struct {
	mac    hash.Hash
	crypt  func(dst, src []byte) // nil at auth-int; its state carries on from token to token
	padded bool
	number uint32
	room   [md5.Size]byte
}

func (d *digest) direction(name string, sends bool) direction {
	signing := md5.Sum([]byte(string(d.key[:]) + "Digest session key to " + name + " signing key magic constant"))
	sealing := md5.Sum([]byte(string(d.key[:]) + "Digest H(A1) to " + name + " sealing key magic constant"))
	dir := direction{mac: hmac.New(md5.New, signing[:])}
	switch d.cipher {
	case "rc4":
		stream, _ := rc4.NewCipher(sealing[:]) // the size is right
		dir.crypt = stream.XORKeyStream
	case "3des":
		first, second := desKey(sealing[:7]), desKey(sealing[7:14])
		block, _ := des.NewTripleDESCipher(slices.Concat(first, second, first)) // the size is right
		mode := cipher.NewCBCDecrypter
		if sends {
			mode = cipher.NewCBCEncrypter
		}
		dir.crypt, dir.padded = mode(block, sealing[8:]).CryptBlocks, true
	}
	return dir
}

// desKey spreads 56 bits over 8 bytes, whose lowest bits DES ignores.
func desKey(seven []byte) []byte {
	bits := binary.BigEndian.Uint64(append([]byte{0}, seven...))
	key := make([]byte, 8)
	for i := range key {
		key[i] = byte(bits>>(49-7*i)) << 1
	}
	return key
}

// checksum is valid until the next use of d.
func (d *direction) checksum(plain []byte) []byte {
	d.mac.Reset()
	d.mac.Write(binary.BigEndian.AppendUint32(d.room[:0], d.number))
	d.mac.Write(plain)
	return d.mac.Sum(d.room[:0])[:macSize]
}

func (d *direction) appendTrailer(dst []byte) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0, 1), d.number)
}

type digestLayer struct{ out, in direction }

func (l *digestLayer) Wrap(dst, plain []byte) []byte {
	d, start := &l.out, len(dst)
	dst = append(dst, plain...)
	if d.padded {
		padding := des.BlockSize - (len(plain)+macSize)%des.BlockSize
		for range padding {
			dst = append(dst, byte(padding))
		}
	}
	dst = append(dst, d.checksum(plain)...)
	if d.crypt != nil {
		d.crypt(dst[start:], dst[start:])
	}
	dst = d.appendTrailer(dst)
	d.number++
	return dst
}

func (l *digestLayer) Unwrap(token []byte) ([]byte, error) {
	d, size := &l.in, len(token)-trailerSize
	if size < macSize || d.padded && size%des.BlockSize != 0 {
		return nil, errDamaged
	}
	if !bytes.Equal(token[size:], d.appendTrailer(d.room[:0])) {
		return nil, errSequence
	}
	if d.crypt != nil {
		d.crypt(token[:size], token[:size])
	}
	plain, mac := token[:size-macSize], token[size-macSize:size]
	wellPadded := true
	if d.padded {
		plain, wellPadded = unpad(plain)
	}
	// Bad padding and a bad checksum look alike, or the peer could decrypt by trial.
	if !hmac.Equal(mac, d.checksum(plain)) || !wellPadded {
		return nil, errDamaged
	}
	d.number++
	return plain, nil
}

func unpad(data []byte) (plain []byte, ok bool) {
	last := data[len(data)-1:]
	end := len(data) - int(last[0])
	if last[0] == 0 || last[0] > des.BlockSize || end < 0 || bytes.Count(data[end:], last) != int(last[0]) {
		return data, false
	}
	return data[:end], true
}
