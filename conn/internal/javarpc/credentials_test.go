package javarpc

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn/sasl"
)

// asker is a login that notes which server it is asked for.
type asker struct {
	sasl.Kerberos
	server string
}

func (a *asker) Initiate(server string) sasl.SecurityContext {
	a.server = server
	return nil
}

// answerDNS says that every name has one address, and that this is other.example.com.
func answerDNS(c net.Conn) {
	defer c.Close()
	var size uint16
	if binary.Read(c, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(c, query); err != nil {
		return
	}
	const header, typeA, typePTR = 12, 1, 12
	end := header + slices.Index(query[header:], 0) + 5 // of the question: a name, a type and a class
	kind := query[end-3]
	answer := append([]byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
	if data := map[byte]string{typeA: "\xc0\x00\x02\x01", typePTR: "\x05other\x07example\x03com\x00"}[kind]; data != "" {
		answer[7] = 1 // the count of records
		answer = append(append(answer, 0xc0, header, 0, kind, 0, 1, 0, 0, 0, 1, 0, byte(len(data))), data...)
	}
	_, _ = c.Write(append([]byte{0, byte(len(answer))}, answer...))
}

func TestDNSCannotPutAnotherHostInPlaceOfAFullName(t *testing.T) {
	system := net.DefaultResolver
	defer func() { net.DefaultResolver = system }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerDNS(server)
		return client, nil
	}}
	login := new(asker)
	s := Security{Kerberos: login, ServerPrincipal: "nn/_HOST"}

	_, err := s.ForOffer(t.Context(), "nn1.example.com", "nn/other.example.com")
	assert.ErrorContains(t, err, `expects "nn/nn1.example.com"`)

	for host, want := range map[string]string{"NN1.example.com.": "nn/nn1.example.com", "192.0.2.1": "nn/other.example.com"} {
		_, err = s.ForHost(t.Context(), host)
		assert.NoError(t, err)
		assert.Equal(t, want, login.server)
		_, err = s.ForOffer(t.Context(), host, want)
		assert.NoError(t, err)
	}
}
