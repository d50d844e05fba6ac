package kerberos

import (
	"bytes"
	"encoding/asn1"
	"errors"
)

// The tokens that establish a context (RFC 4121, 4.1) are a Kerberos message behind
// the mechanism's object id and two bytes for its kind.
const (
	mechanismID = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	kindRequest = "\x01\x00"
	kindReply   = "\x02\x00"

	// The authenticator's checksum has this type, and holds flags in place of a sum.
	gssChecksum = 0x8003
	flagsOffset = 20
	flagMutual  = 2
	// allFlags adds detection of replays, sequence, privacy and integrity.
	allFlags = flagMutual | 4 | 8 | 16 | 32
)

func frameToken(kind string, message []byte) ([]byte, error) {
	return asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, IsCompound: true, Bytes: append([]byte(mechanismID+kind), message...)})
}

func openToken(kind string, token []byte) ([]byte, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	message, ok := bytes.CutPrefix(outer.Bytes, []byte(mechanismID+kind))
	if err != nil || !ok || outer.Class != asn1.ClassApplication {
		return nil, errors.New("the peer's token is not the Kerberos message that is due")
	}
	return message, nil
}
