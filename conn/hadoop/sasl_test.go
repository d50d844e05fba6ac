package hadoop

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWrappedConnectionTakesNoBareFrame(t *testing.T) {
	for _, frame := range [][]byte{
		appendControl(nil, pingID, nil, nil),
		appendControl(nil, contextID, nil, appendContext(nil, "root", "")),
		appendSASL(nil, serverSASLHeader(), saslMessage{state: saslSuccess, token: []byte("x")}),
	} {
		_, err := openWrap(frame[4:])
		require.ErrorContains(t, err, "only wrapped frames")
	}
}

func FuzzSASLMessage(f *testing.F) {
	f.Add(saslMessage{state: saslNegotiate, offers: []offer{{methodToken, "DIGEST-MD5", []byte{}, []byte("default"), []byte("c")}, {method: methodSimple}}}.encode())
	f.Add(appendSASL(nil, clientSASLHeader(), saslMessage{state: saslWrap, token: []byte("token")})[4:])
	f.Fuzz(func(t *testing.T, data []byte) {
		token, _ := openWrap(data)
		require.LessOrEqual(t, len(token), len(data))
		if m, err := parseSASL(data); err == nil {
			again, err := parseSASL(m.encode())
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
