package kerberos

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/common"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/types"
)

const block = aes.BlockSize

// aesTypes are the types of session key that this package takes, in order of preference.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// aesCipher is the encryption of RFC 3962 or RFC 8009, for one key and one usage.
// gokrb5 would derive the keys anew for each message, which takes far longer than a
// call. Here it derives them once, and messages are encrypted in place.
type aesCipher struct {
	aes                  cipher.Block
	encrypter, decrypter cbc
	integrity, signature hash.Hash
	sumSize              int
	sumsCiphertext       bool // as RFC 8009 does; RFC 3962 sums the plaintext

	zero [block]byte // the IV; a random first block stands in for one
	last [block]byte
	sum  [sha512.Size384]byte
}

// cbc is what the standard library's modes implement, for crypto/tls.
type cbc interface {
	cipher.BlockMode
	SetIV([]byte)
}

func newCipher(k types.EncryptionKey, usage uint32) (*aesCipher, error) {
	if !slices.Contains(aesTypes, k.KeyType) || len(k.KeyValue) != 16 && len(k.KeyValue) != 32 {
		return nil, fmt.Errorf("the session key is of type %d, and only AES is supported; allow AES for both principals", k.KeyType)
	}
	kind, err := crypto.GetEtype(k.KeyType)
	if err != nil {
		return nil, err
	}
	encryption, encryptionErr := kind.DeriveKey(k.KeyValue, common.GetUsageKe(usage))
	integrity, integrityErr := kind.DeriveKey(k.KeyValue, common.GetUsageKi(usage))
	signature, signatureErr := kind.DeriveKey(k.KeyValue, common.GetUsageKc(usage))
	keyed, err := aes.NewCipher(encryption)
	if err := errors.Join(encryptionErr, integrityErr, signatureErr, err); err != nil {
		return nil, err
	}
	c := &aesCipher{
		aes:            keyed,
		integrity:      hmac.New(kind.GetHashFunc(), integrity),
		signature:      hmac.New(kind.GetHashFunc(), signature),
		sumSize:        kind.GetHMACBitLength() / 8,
		sumsCiphertext: k.KeyType >= etypeID.AES128_CTS_HMAC_SHA256_128,
	}
	c.encrypter = cipher.NewCBCEncrypter(keyed, c.zero[:]).(cbc)
	c.decrypter = cipher.NewCBCDecrypter(keyed, c.zero[:]).(cbc)
	return c, nil
}

// mac is valid until the next use of c.
func (c *aesCipher) mac(h hash.Hash, first, second []byte) []byte {
	h.Reset()
	h.Write(first)
	h.Write(second)
	return h.Sum(c.sum[:0])[:c.sumSize]
}

func (c *aesCipher) checksum(data, header []byte) []byte { return c.mac(c.signature, data, header) }

// encrypt adds data and a wrap token's header to dst, as one message.
func (c *aesCipher) encrypt(dst, data, header []byte) []byte {
	start := len(dst)
	dst = append(dst, c.zero[:]...)
	rand.Read(dst[start:])
	dst = append(append(dst, data...), header...)
	end := len(dst)
	var sum []byte
	if !c.sumsCiphertext {
		sum = c.mac(c.integrity, nil, dst[start:])
	}

	// Ciphertext stealing: pad, encrypt, swap the last two blocks, and cut the padding's worth.
	dst = append(dst, c.zero[:-(end-start)&(block-1)]...)
	c.encrypter.SetIV(c.zero[:])
	c.encrypter.CryptBlocks(dst[start:], dst[start:])
	tail := dst[len(dst)-2*block:]
	c.last = [block]byte(tail)
	copy(tail, tail[block:])
	copy(tail[block:], c.last[:])

	if c.sumsCiphertext {
		sum = c.mac(c.integrity, c.zero[:], dst[start:end])
	}
	return append(dst[:end], sum...)
}

// decrypt overwrites message.
func (c *aesCipher) decrypt(message []byte) (plain []byte, intact bool) {
	size := len(message) - c.sumSize
	if size < 2*block {
		return nil, false
	}
	text, sum := message[:size], message[size:]
	if c.sumsCiphertext && !hmac.Equal(sum, c.mac(c.integrity, c.zero[:], text)) {
		return nil, false
	}

	// The last whole block, decrypted, has the end of the text and the bytes that were cut.
	whole := (size - 1) &^ (block - 1)
	swapped, tail := text[whole-block:whole], text[whole:]
	c.aes.Decrypt(c.last[:], swapped)
	copy(swapped, c.last[:])
	copy(swapped, tail)
	subtle.XORBytes(tail, tail, c.last[:])
	c.decrypter.SetIV(c.zero[:])
	c.decrypter.CryptBlocks(text[:whole], text[:whole])

	return text[block:], c.sumsCiphertext || hmac.Equal(sum, c.mac(c.integrity, nil, text))
}
