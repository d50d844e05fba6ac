package hadoop_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

// tokenFiles returns both formats of one token: its identifier, password, kind and service.
// The example's tests read files that Java has written.
func tokenFiles(fields ...string) (inWritable, inProtobuf []byte) {
	o := writable.Output{Buf: []byte("HDTS\x00\x01\x05alias")}
	var token []byte
	for i, field := range fields {
		o.Text(field)
		token = javarpc.AppendBytes(token, byte(i+1), field)
	}
	return append(o.Buf, 0), javarpc.Delimit(javarpc.AppendBytes([]byte("HDTS\x01"), 1, javarpc.AppendBytes(nil, 2, token)), 5)
}

func setTokenFiles(t *testing.T, files ...[]byte) {
	var paths []string
	for _, data := range files {
		path := filepath.Join(t.TempDir(), "tokens")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		paths = append(paths, path)
	}
	t.Setenv("HADOOP_TOKEN_FILE_LOCATION", strings.Join(paths, ", "))
}

func TestATokenIsPickedByKindAndService(t *testing.T) {
	one, _ := tokenFiles("id-1", "secret-1", "HDFS", "one")
	_, two := tokenFiles("id-2", "secret-2", "HDFS", "two")
	_, other := tokenFiles("id-3", "secret-3", "HBASE", "one")
	setTokenFiles(t, one, two, other)
	for n, query := range map[string][2]string{"1": {"HDFS", "one"}, "2": {"HDFS", "two"}, "3": {"HBASE", ""}} {
		token, err := hadoop.TokenFile(query[0], query[1])(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "id-"+n+" secret-"+n, string(token.Identifier)+" "+string(token.Password))
	}
	_, err := hadoop.TokenFile("HDFS", "")(t.Context())
	assert.ErrorContains(t, err, "name the service")
	_, err = hadoop.TokenFile("HDFS", "three")(t.Context())
	assert.ErrorIs(t, err, sasl.ErrNoToken)

	for _, damaged := range [][]byte{nil, one[:len(one)-3], two[:len(two)-3]} {
		setTokenFiles(t, damaged)
		_, err = hadoop.TokenFile("HDFS", "")(t.Context())
		require.ErrorContains(t, err, "is not a token file")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func FuzzTokenFile(f *testing.F) {
	inWritable, inProtobuf := tokenFiles("id", "secret", "HDFS", "one")
	f.Add(inWritable)
	f.Add(inProtobuf)
	f.Fuzz(func(t *testing.T, data []byte) {
		setTokenFiles(t, data)
		token, _ := hadoop.TokenFile("HDFS", "")(t.Context())
		require.LessOrEqual(t, len(token.Identifier)+len(token.Password), len(data))
	})
}
