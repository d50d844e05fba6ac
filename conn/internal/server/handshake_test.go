package server

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRedactHidesEveryPartOfAToken(t *testing.T) {
	const token = "Bearer s3cr3t-0123456789\tabcdefghij"
	for message, want := range map[string]string{
		"it has expired":                "it has expired",
		"bad " + token + "; ask again":  "bad [token]; ask again",
		"unknown key=" + token[7:20]:    "unknown key=[token]",
		"parse " + strconv.Quote(token): `parse "[token]\t[token]"`,
	} {
		assert.Equal(t, want, redact(message, token))
	}
	assert.Equal(t, "bad [token]", redact("bad xyz", "xyz"))
	assert.Equal(t, "no token", redact("no token", ""))
}
