package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

// showing serves a fixed snapshot.
func showing(t *testing.T, s inspect.Snapshot) (address string) {
	sys := actortest.NewSystem(t)
	service := must(dispatch.Pool(sys, dispatch.Spec{}, inspect.Look.Handle(func(context.Context, inspect.Query) (inspect.Snapshot, error) { return s, nil })))
	return must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, service)).Addr().String()
}

func text(sections []section) string { return strings.Join(linesOf(sections), "\n") }

func TestTopAndTreeGiveTheSnapshotsVerdict(t *testing.T) {
	current := showing(t, inspect.Snapshot{
		Started: time.Now(), Members: 1,
		Problems: []inspect.Problem{{Kind: "Failing", Path: "/bank", Reason: "no disk"}},
		Crashes:  []inspect.Crash{{Path: "/bank/handler#", Time: time.Now(), Text: "panic: nil map", Count: 2}},
	})
	firstRelease := showing(t, inspect.Snapshot{Members: 1, Stuck: 1})
	healthy := serve(t).addr
	for _, command := range [][]string{{"top", "-n", "1"}, {"tree", "-quick"}} {
		out := cli(t, "", append(command, current)...).out
		assert.Contains(t, out, "1 problem;")
		assert.Regexp(t, `FAILING +/bank +no disk`, out)
		assert.Regexp(t, `\d\d:\d\d:\d\d +/bank/handler +2 +panic: nil map`, out)
		assert.Contains(t, cli(t, "", append(command, firstRelease)...).out, "too old to give a verdict; 1 actors, 1 stuck")
		assert.Contains(t, cli(t, "", append(command, healthy)...).out, "healthy;")
	}
}

func TestTopShowsLimitsKeysClustersAndTheBusiestPeerFirst(t *testing.T) {
	start := time.Now()
	at := func(seconds uint64) inspect.Snapshot {
		return inspect.Snapshot{
			Time: start.Add(time.Duration(seconds) * time.Second), Started: start, Members: 1,
			Services: []inspect.Service{{Name: "Cart", Limit: 12, Keys: []dispatch.KeyStats{{Key: "hot", Queued: 99, Calls: 5 * seconds}}}},
			Servers: []inspect.Server{{Budget: 1, Connections: []inspect.Connection{
				{Path: "a", Peer: "quiet", InFlight: 3, Requests: 1e6}, {Path: "b", Peer: "busy", Requests: 900 * seconds},
			}}},
			Clusters: []inspect.Cluster{{
				Name: "Bank", Node: "a", Nodes: []inspect.Node{{Name: "a", Addr: "192.0.2.1:1", State: "up", Shards: 120}},
				Owned: 120, Shards: 256, Moving: 8, Moves: 17, Commits: 50 * seconds, CommitTime: time.Duration(seconds) * 200 * time.Millisecond, DueReminders: 5,
			}},
		}
	}
	out := text(dashboard("", at(1), at(2)))
	for _, row := range []string{`Cart +0 +0 +0 +0 +12 `, `Cart +99 +5 +hot\n`, `busy +900 .*\nquiet +0 `, `Bank +120 +256 +8 +17 +50 +0 +4ms +5\n`, `a \(this one\) +Bank +192.0.2.1:1 +up +0 +120`} {
		assert.Regexp(t, row, out)
	}

	restarted := at(2)
	restarted.Started = restarted.Time
	assert.Regexp(t, `(?s)it has just restarted.*busy +- `, text(dashboard("", at(1), restarted)))
}

func TestTopWithdrawsItsVerdictWhileTheServerIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screens []string
		live := liveScreen{draw: func(sections []section) error {
			screens = append(screens, text(sections))
			return nil
		}}
		assert.NoError(t, live.show(inspect.Snapshot{}, inspect.Snapshot{Started: time.Now(), Members: 1}, nil))
		_, _ = live.warnWhile(func(context.Context) (inspect.Snapshot, error) {
			time.Sleep(2 * time.Second)
			return inspect.Snapshot{}, nil
		})(t.Context())
		require.Len(t, screens, 2)
		assert.Contains(t, screens[0], "healthy")
		assert.Equal(t, ": NO ANSWER; the figures below are 2s old\nstill waiting\n", screens[1])
	})
}

func TestTopNotesARestartThatItSawFail(t *testing.T) {
	var screen string
	live := liveScreen{draw: func(sections []section) error {
		screen = text(sections)
		return nil
	}}
	ctx, quit := context.WithCancel(t.Context())
	defer quit()
	start, looks := time.Now(), 0
	look := func(context.Context) (inspect.Snapshot, error) {
		looks++
		switch looks {
		case 1:
			return inspect.Snapshot{}, dispatch.Unavailable
		case 3:
			quit()
		}
		return inspect.Snapshot{Time: start.Add(time.Hour), Started: start.Add(time.Minute)}, nil
	}
	require.NoError(t, follow(ctx, inspect.Snapshot{Time: start, Started: start}, look, live.show, 0, 0))
	assert.Contains(t, screen, "it has just restarted")
}

func TestASmallScreenKeepsTheProblemsAndALongKeyHidesNoFigure(t *testing.T) {
	now := inspect.Snapshot{
		Members: 1, Servers: make([]inspect.Server, 9), Clients: make([]inspect.Client, 9), Crashes: make([]inspect.Crash, 9),
		Problems: slices.Repeat([]inspect.Problem{{Kind: "Stuck"}}, 4),
		Services: []inspect.Service{{Name: "Cart", Methods: make([]inspect.Method, 9), Keys: []dispatch.KeyStats{{Key: strings.Repeat("k", 1000), Queued: 99}}}},
	}
	var out strings.Builder
	const noTerminal = -1 // which counts as 24 lines
	require.NoError(t, (&session{stdout: &out}).draw(noTerminal, dashboard("", inspect.Snapshot{}, now)))
	assert.Equal(t, 4, strings.Count(out.String(), "STUCK"))
	assert.Regexp(t, `\nCart {1,9}99 `, out.String())
}
