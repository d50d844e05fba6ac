package sasl_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

func TestProtectionIsReadInSASLsWordsAndHadoops(t *testing.T) {
	var p sasl.Protection
	require.NoError(t, p.Set("auth, Privacy"))
	assert.Equal(t, sasl.Authentication|sasl.Privacy, p)
	assert.Equal(t, "auth-conf,auth", p.String())
	assert.ErrorContains(t, p.Set("auth,conf"), `"conf" is no protection`)
}

func TestATokenPrintsWithoutItsPassword(t *testing.T) {
	token := sasl.Token{Identifier: []byte{1}, Password: []byte("secret")}
	assert.Equal(t, "token 01 token 01 {token 01}", fmt.Sprintf("%s %#v %v", token, &token, struct{ T sasl.Token }{token}))
	text, err := json.Marshal(token)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Identifier": "AQ=="}`, string(text))
}
