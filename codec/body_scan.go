package codec

import (
	"bytes"
	"math"
	"strconv"
)

// A scanner takes the first token off data, which is not empty, and always advances.
type scanner func(data []byte) (t token, rest []byte)

// A token is a scalar, or the start or the end of a collection.
type token struct {
	kind  tokenKind
	count int    // of the elements or entries that follow; -1 for "until tokenEnd"
	name  []byte // how it reads as the name of a field
}

type tokenKind uint8

const (
	tokenOther tokenKind = iota // a list, or a scalar not named below
	tokenName                   // a string that is written plainly
	tokenMap
	tokenNull
	tokenEnd
)

// The major types of CBOR.
const majorUnsigned, majorNegative, majorBytes, majorText, majorArray, majorMap, majorTag = 0, 1, 2, 3, 4, 5, 6

func countCBOR(data []byte) (items int) {
	for ; len(data) > 0; items++ {
		major, n, rest := cborHead(data)
		if data = rest; major == majorBytes || major == majorText {
			data = data[min(max(n, 0), len(data)):]
		}
	}
	return items
}

func scanCBOR(data []byte) (token, []byte) {
	switch data[0] {
	case 0xf6, 0xf7:
		return token{kind: tokenNull}, data[1:]
	case 0xff:
		return token{kind: tokenEnd}, data[1:]
	}
	major, n := byte(majorTag), 0
	for major == majorTag && len(data) > 0 {
		major, n, data = cborHead(data)
	}
	switch major {
	case majorUnsigned, majorNegative:
		if n >= 0 && n < len(smallInts)/2 {
			return token{name: smallInts[2*n+int(major)]}, data
		}
	case majorBytes, majorText:
		if n < 0 {
			return token{count: -1}, data // in chunks
		}
		n = min(n, len(data))
		return token{kind: tokenName, name: data[:n]}, data[n:]
	case majorArray:
		return token{count: n}, data
	case majorMap:
		return token{kind: tokenMap, count: n}, data
	}
	return token{}, data
}

// smallInts spells 0, -1, 1, -2 and so on, which name the fields tagged keyasint.
var smallInts = func() (names [512][]byte) {
	for i := range names {
		names[i] = []byte(strconv.Itoa(i/2 ^ -(i % 2)))
	}
	return names
}()

// cborHead returns an item's major type and its argument, or -1 for an indefinite length.
func cborHead(data []byte) (major byte, n int, rest []byte) {
	major, info, rest := data[0]>>5, data[0]&31, data[1:]
	switch {
	case info < 24:
		return major, int(info), rest
	case info > 27:
		return major, -1, rest
	}
	size, arg := min(1<<(info-24), len(rest)), uint64(0)
	for _, b := range rest[:size] {
		arg = arg<<8 | uint64(b)
	}
	return major, int(min(arg, math.MaxInt32)), rest[size:]
}

// countJSON counts what can stand before an element or a member, even inside a string.
func countJSON(data []byte) int {
	return 1 + bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
}

func scanJSON(data []byte) (token, []byte) {
	const separators = " \t\r\n,:"
	if data = bytes.TrimLeft(data, separators); len(data) == 0 {
		return token{kind: tokenEnd}, nil
	}
	switch data[0] {
	case '[':
		return token{count: -1}, data[1:]
	case '{':
		return token{kind: tokenMap, count: -1}, data[1:]
	case ']', '}':
		return token{kind: tokenEnd}, data[1:]
	case 'n':
		return token{kind: tokenNull}, data[min(len("null"), len(data)):]
	case '"':
		kind := tokenName
		for i := 1; i < len(data); i++ {
			switch data[i] {
			case '"':
				return token{kind: kind, name: data[1:i]}, data[i+1:]
			case '\\':
				kind, i = tokenOther, i+1
			}
		}
	default:
		if i := bytes.IndexAny(data, separators+"]}"); i > 0 {
			return token{}, data[i:]
		}
	}
	return token{}, nil
}
