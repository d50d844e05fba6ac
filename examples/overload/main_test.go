package main

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
)

func TestOnlyTheGreedyClientIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, sys := conntest.NewNetwork(t), actortest.NewSystem(t)
		srv := must(conn.Serve(sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{}, must(newReports(sys))))
		dial := func() *conn.Client {
			return must(conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{Dialer: network.Dial}))
		}

		tallies := flood(dial(), dial())
		greedy, quiet, health := tallies[0], tallies[1], tallies[2]
		assert.GreaterOrEqual(t, greedy.answered+quiet.answered, 780)
		assert.Greater(t, greedy.refused, 7000)
		assert.Equal(t, 40, quiet.answered)
		assert.Equal(t, tally{name: "health checks", answered: 40}, health)
	})
}
