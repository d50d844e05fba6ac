package cluster_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// requireMutualTLS gives the servers and their clients one certificate, which both ends check.
func (w *world) requireMutualTLS() {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(w, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(w, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(w, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	certificates := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	w.server.TLS = &tls.Config{Certificates: certificates, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}
	w.config.Client.TLS = &tls.Config{Certificates: certificates, RootCAs: roots}
}

func TestNodesAndCallersWorkOverMutualTLS(t *testing.T) {
	inWorld(t, func(w *world) {
		w.requireMutualTLS()
		nodes := w.start(3)
		client := w.config.Client
		client.Dialer = w.network.Dial
		proxy, err := cluster.Lookup(newSystem(w), registry.Fixed(nodes[0].address), "Ledgers", registry.Config{Client: client})
		require.NoError(w, err)
		for i := range 30 {
			w.add(nodes[0].service, fmt.Sprint(i), 1)
			w.add(proxy, fmt.Sprint(i), 2)
		}
		w.kill(nodes[0])
		for i := range 30 {
			assert.Equal(w, []int{1, 2}, w.read(proxy, fmt.Sprint(i)).Entries)
		}

		plain, _ := w.lookup(nodes[1])
		_, err = count.Call(w.Context(), dispatch.Key(plain, "jack"), struct{}{})
		assert.ErrorContains(w, err, "TLS")
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
	})
}
