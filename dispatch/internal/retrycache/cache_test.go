package retrycache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

const life = 2 * time.Minute

func newCache(limit int) *Cache[string] { return &Cache[string]{Limit: limit, Life: life} }

func key(id uint64) Key { return Key{Identity: "ann", Client: "client", ID: id} }

func repeat(number uint32) Attempt { return Attempt{Number: number, Replay: true} }

func run(t *testing.T, c *Cache[string], k Key, a Attempt, result Result, now time.Duration) {
	t.Helper()
	verdict, _ := c.Admit(k, a, "first")
	require.Equal(t, Run, verdict)
	c.Record(k, "first", result, now)
}

func answer(t *testing.T, c *Cache[string], k Key, a Attempt) Result {
	t.Helper()
	verdict, result := c.Admit(k, a, "repeat")
	require.Equal(t, Answer, verdict)
	return result
}

func forgotten(t *testing.T, c *Cache[string], k Key, a Attempt) {
	t.Helper()
	verdict, _ := c.Admit(k, a, "repeat")
	assert.Equal(t, Forgotten, verdict)
}

func TestARepeatGetsTheFirstResultOrError(t *testing.T) {
	c := newCache(1 << 20)
	body, failure := []byte("one"), &codec.Fault{Message: "no"}
	run(t, c, key(1), Attempt{}, Result{Body: body}, 0)
	run(t, c, key(2), Attempt{}, Result{Fault: failure}, 0)
	clear(body) // the connection reuses it

	assert.Equal(t, "one", string(answer(t, c, key(1), repeat(1)).Body))
	assert.Same(t, failure, answer(t, c, key(2), repeat(1)).Fault)
}

func TestARepeatWaitsForTheFirstAttempt(t *testing.T) {
	c := newCache(1 << 20)
	c.Admit(key(1), Attempt{}, "first")
	c.Expire(time.Hour)
	verdict, _ := c.Admit(key(1), repeat(1), "repeat")
	assert.Equal(t, Wait, verdict)
	assert.Empty(t, c.Record(key(1), "repeat", Result{Body: []byte("wrong")}, time.Hour))

	assert.Equal(t, []string{"repeat"}, c.Record(key(1), "first", Result{Body: []byte("one")}, time.Hour))
	assert.Equal(t, "one", string(answer(t, c, key(1), repeat(2)).Body))
}

func TestCallersAndMethodsAreKeptApart(t *testing.T) {
	c := newCache(1 << 20)
	run(t, c, key(1), Attempt{}, Result{Body: []byte("secret")}, 0)
	for _, change := range []func(*Key){
		func(k *Key) { k.Identity = "bob" },
		func(k *Key) { k.Client = "other" },
		func(k *Key) { k.Method = 1 },
		func(k *Key) { k.ID = 2 },
	} {
		k := key(1)
		change(&k)
		forgotten(t, c, k, repeat(1))
	}
}

func TestARepeatRunsOnlyIfNoEarlierAttemptCan(t *testing.T) {
	c := newCache(1 << 20)
	run(t, c, key(1), Attempt{}, Result{Fault: new(codec.Fault), NotRun: true}, 0)
	forgotten(t, c, key(1), repeat(2)) // attempt 1 may be on its way
	run(t, c, key(1), repeat(1), Result{Body: []byte("one")}, time.Minute)

	c.Expire(life) // the refusal's end must not take the result along
	assert.Equal(t, "one", string(answer(t, c, key(1), repeat(2)).Body))
}

func TestTheCacheIsBoundedInTime(t *testing.T) {
	c := newCache(1 << 20)
	run(t, c, key(1), Attempt{}, Result{}, time.Second)
	c.Expire(life)
	answer(t, c, key(1), repeat(1))
	c.Expire(life + time.Second)
	forgotten(t, c, key(1), repeat(1))
	assert.Equal(t, newCache(c.Limit), c)
}

func TestTheCacheIsBoundedInBytesAndDropsTheOldest(t *testing.T) {
	c := newCache(10 << 10)
	for id := range uint64(100) {
		run(t, c, key(id), Attempt{}, Result{Body: make([]byte, 1<<10)}, 0)
		require.LessOrEqual(t, c.Bytes(), c.Limit)
	}
	assert.Less(t, len(c.entries), 10)
	forgotten(t, c, key(0), repeat(1))

	run(t, c, key(100), Attempt{}, Result{Body: make([]byte, c.Limit)}, 0)
	forgotten(t, c, key(100), repeat(1))
	assert.Len(t, answer(t, c, key(99), repeat(1)).Body, 1<<10, "a result that cannot fit pushes out no other")
}
