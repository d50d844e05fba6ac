package wrap_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn/internal/wrap"
)

const limit = 1 << 20

// summed puts a checksum before each token.
type summed struct{}

func (summed) Wrap(dst, plain []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(4+len(plain)))
	return append(binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(plain)), plain...)
}

func (summed) Unwrap(frame []byte) ([]byte, error) {
	if len(frame) < 4 || binary.BigEndian.Uint32(frame) != crc32.ChecksumIEEE(frame[4:]) {
		return nil, errors.New("wrong sum")
	}
	return frame[4:], nil
}

// socket gives what was written to it in random pieces, with time-outs between them.
type socket struct {
	net.Conn
	data   bytes.Buffer
	random *rand.Rand
}

func newSocket(seed uint64) *socket { return &socket{random: rand.New(rand.NewPCG(seed, 0))} }

func (s *socket) Write(p []byte) (int, error) { return s.data.Write(p) }

func (s *socket) Read(p []byte) (int, error) {
	if s.random.IntN(4) == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	return s.data.Read(p[:min(len(p), 1<<s.random.IntN(18))])
}

type budget struct{ held, peak, room int }

func (b *budget) lease(n int) (func(), error) {
	if b.held+n > b.room {
		return nil, errors.New("no room")
	}
	b.held += n
	b.peak = max(b.peak, b.held)
	return func() { b.held -= n }, nil
}

func (b *budget) stream(below *socket, buffered []byte) *wrap.Stream {
	s := wrap.New(below, buffered, summed{}, limit)
	s.SetLease(b.lease)
	return s
}

func readAll(s *wrap.Stream, random *rand.Rand) (all []byte, err error) {
	p := make([]byte, 1<<17)
	for err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		var n int
		n, err = s.Read(p[:1<<random.IntN(18)])
		all = append(all, p[:n]...)
	}
	return all, err
}

func TestBytesArriveWholeHoweverTheSocketCutsThem(t *testing.T) {
	for seed := range uint64(30) {
		below, b := newSocket(seed), &budget{room: limit}
		var want []byte
		for i := range 20 {
			message := bytes.Repeat([]byte{byte(i), 1, 2}, below.random.IntN(1<<below.random.IntN(17)))
			if i == 10 {
				message = make([]byte, 200_000)
			}
			_, err := wrap.New(below, nil, summed{}, limit).Write(message)
			require.NoError(t, err)
			want = append(want, message...)
		}
		s := b.stream(below, below.data.Next(int(seed)))
		got, err := readAll(s, below.random)
		require.Equal(t, io.EOF, err)
		require.True(t, bytes.Equal(want, got), "seed %d", seed)
		assert.Equal(t, 200_008, b.peak)
		assert.Zero(t, b.held)
	}
}

func TestReadingEndsAtABadToken(t *testing.T) {
	good, large := summed{}.Wrap(nil, []byte("good")), summed{}.Wrap(nil, make([]byte, 100_000))
	for cause, bad := range map[string][]byte{
		"a wrap token was refused: wrong sum": []byte("\x00\x00\x00\x05wrong"),
		"over the limit of 1048576":           {0xff, 0xff, 0xff, 0xff},
		"no room":                             summed{}.Wrap(nil, make([]byte, 300_000)),
		"ended inside a wrap token":           large[:90_000],
	} {
		below, b := newSocket(1), &budget{room: 200_000}
		below.data.Write(bytes.Join([][]byte{good, bad, good}, nil))
		s := b.stream(below, nil)
		got, err := readAll(s, below.random)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, "good", string(got))
	}
}

func TestALargeTokenIsRefusedWithoutALease(t *testing.T) {
	below := newSocket(1)
	below.data.Write(summed{}.Wrap(nil, make([]byte, 100_000)))
	_, err := readAll(wrap.New(below, nil, summed{}, limit), below.random)
	assert.ErrorContains(t, err, "the handshake has not ended")
}

func FuzzRead(f *testing.F) {
	f.Add(summed{}.Wrap(summed{}.Wrap(nil, []byte("one")), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		below, b := newSocket(1), &budget{room: limit}
		below.data.Write(data)
		s := b.stream(below, nil)
		got, _ := readAll(s, below.random)
		require.LessOrEqual(t, len(got), len(data))
	})
}
