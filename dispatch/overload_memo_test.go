package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
)

var memoEndpoint = &Endpoint{sig: &Signature{Name: "incr", AtMostOnce: true}}

func firstTry(id uint64) *Job {
	return &Job{endpoint: memoEndpoint, origin: queueCaller("ann", "client"), kind: codec.Call, id: id}
}

func repeatOf(id uint64, attempt uint32) *Job {
	j := firstTry(id)
	j.flags, j.attempt = codec.Replay, attempt
	return j
}

func memoRun(t *testing.T, m *memo, j *Job, body []byte, err *Error, now time.Duration) {
	t.Helper()
	run, _ := m.admit(j)
	require.True(t, run)
	require.NotNil(t, m.record(j, body, err, now))
}

// memoAnswer requires that j is answered without running.
func memoAnswer(t *testing.T, m *memo, j *Job) *memoEntry {
	t.Helper()
	run, answer := m.admit(j)
	require.False(t, run)
	require.NotNil(t, answer)
	return answer
}

func memoForgot(t *testing.T, m *memo, j *Job) {
	t.Helper()
	err := memoAnswer(t, m, j).err
	require.NotNil(t, err)
	assert.Equal(t, Unknown, err.Outcome)
}

func TestMemoGivesARepeatTheFirstResultOrError(t *testing.T) {
	m := &memo{limit: 1 << 20}
	body, failure := []byte("one"), Errorf(Application, Failed, "no")
	memoRun(t, m, firstTry(1), body, nil, 0)
	memoRun(t, m, firstTry(2), nil, failure, 0)
	clear(body) // the connection reuses it

	assert.Equal(t, "one", string(memoAnswer(t, m, repeatOf(1, 1)).body))
	assert.Same(t, failure, memoAnswer(t, m, repeatOf(2, 1)).err)
}

func TestMemoMakesARepeatWaitForTheFirstAttempt(t *testing.T) {
	m := &memo{limit: 1 << 20}
	first, repeat := firstTry(1), repeatOf(1, 1)
	m.admit(first)
	m.expire(time.Hour)
	run, answer := m.admit(repeat)
	assert.False(t, run)
	assert.Nil(t, answer)
	assert.Nil(t, m.record(repeat, []byte("wrong"), nil, time.Hour))

	e := m.record(first, []byte("one"), nil, time.Hour)
	assert.Same(t, repeat, e.waiting.Pop())
	assert.Equal(t, "one", string(e.body))
}

func TestMemoKeepsCallersAndMethodsApart(t *testing.T) {
	m := &memo{limit: 1 << 20}
	memoRun(t, m, firstTry(1), []byte("secret"), nil, 0)
	for _, change := range []func(*Job){
		func(j *Job) { j.origin = queueCaller("bob", "client") },
		func(j *Job) { j.origin = queueCaller("ann", "other") },
		func(j *Job) { j.endpoint = &Endpoint{sig: memoEndpoint.sig} },
		func(j *Job) { j.id = 2 },
	} {
		j := repeatOf(1, 1)
		change(j)
		memoForgot(t, m, j)
	}
}

func TestMemoRunsARepeatOnlyIfNoEarlierAttemptCan(t *testing.T) {
	m := &memo{limit: 1 << 20}
	memoRun(t, m, firstTry(1), nil, Errorf(Overloaded, NotRun, "full"), 0)
	memoForgot(t, m, repeatOf(1, 2)) // attempt 1 may be on its way
	memoRun(t, m, repeatOf(1, 1), []byte("one"), nil, time.Minute)

	m.expire(memoLife) // the refusal's end must not take the result along
	assert.Equal(t, "one", string(memoAnswer(t, m, repeatOf(1, 2)).body))
}

func TestMemoIsBoundedInTime(t *testing.T) {
	m := &memo{limit: 1 << 20}
	memoRun(t, m, firstTry(1), nil, nil, time.Second)
	m.expire(memoLife)
	assert.Nil(t, memoAnswer(t, m, repeatOf(1, 1)).err)
	m.expire(memoLife + time.Second)
	memoForgot(t, m, repeatOf(1, 1))
	assert.Equal(t, memo{limit: m.limit}, *m)
}

func TestMemoIsBoundedInBytesAndDropsTheOldest(t *testing.T) {
	m := &memo{limit: 10 << 10}
	for id := range uint64(100) {
		memoRun(t, m, firstTry(id), make([]byte, 1<<10), nil, 0)
		require.LessOrEqual(t, m.bytes, m.limit)
	}
	assert.Less(t, len(m.entries), 10)
	memoForgot(t, m, repeatOf(0, 1))

	memoRun(t, m, firstTry(100), make([]byte, m.limit), nil, 0)
	memoForgot(t, m, repeatOf(100, 1))
	assert.Len(t, memoAnswer(t, m, repeatOf(99, 1)).body, 1<<10, "a result that cannot fit pushes out no other")
}
