package inspect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestATagMeansToADescriptionWhatItMeansToTheCodec(t *testing.T) {
	type price struct {
		Euros int `json:"€"` // JSON ignores such a name
	}
	body, err := codec.JSON.Append(nil, &price{})
	require.NoError(t, err)
	assert.JSONEq(t, `{"Euros":0}`, string(body))

	method := dispatch.NewMethod[price, struct{}](dispatch.Protocol{Name: "Tags", Codec: codec.JSON}, "take")
	assert.Equal(t, "Euros", inspect.SignatureOf(method.Signature()).Request.Types[0].Fields[0].Name)
}
