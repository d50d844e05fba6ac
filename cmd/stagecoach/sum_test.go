package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

type (
	logEntry interface{ isLogEntry() }
	moved    struct{ Speed float32 }
	labeled  map[string]any
)

func (moved) isLogEntry()   {}
func (labeled) isLogEntry() {}

func TestCallAndListKnowSumTypes(t *testing.T) {
	for _, base := range []codec.Codec{nil, codec.JSON} {
		p := dispatch.Protocol{Name: "Log", Codec: codec.Sum(base, map[string]logEntry{"moved": moved{}, "labeled": labeled{}})}
		f := fixture{sys: actortest.NewSystem(t), seen: make(chan any, 1)}
		service := must(dispatch.Pool(f.sys, dispatch.Spec{}, echo[[]logEntry](p, "echo", f.seen)))
		f.addr = must(conn.Listen(f.sys, "127.0.0.1:0", conn.ServerConfig{}, service)).Addr().String()

		const value = `[{"moved":{"Speed":0.1}},null,{"labeled":{"a":[1,2.5,"x",null]}},{"labeled":null}]`
		require.Equal(t, result{out: value}, f.call(t, "Log.echo", value))
		assert.Equal(t, []logEntry{moved{0.1}, nil, labeled{"a": []any{1.0, 2.5, "x", nil}}, labeled(nil)}, <-f.seen)

		for body, want := range map[string]string{
			`[{"sold":{}}]`:               `at [0]: no case "sold"; the cases are labeled, moved`,
			`[{"moved":{"Sped":1}}]`:      `at [0].moved: no field "Sped"`,
			`[{}]`:                        "want an object with one member, named for its case (labeled, moved), got 0 members",
			`[{"moved":{},"labeled":{}}]`: "got 2 members",
			`["moved"]`:                   `got the string "moved"`,
		} {
			assert.Contains(t, f.call(t, "Log.echo", body).errors, want)
		}
		assert.Contains(t, cli(t, "", "list", f.addr, "Log.echo").out, "main.logEntry one of {labeled main.labeled | moved main.moved}")
	}
}
