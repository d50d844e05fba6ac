package dispatch

import (
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch/internal/retrycache"
	"github.com/stagecoach/stagecoach/internal/loop"
)

// retryCacheLife is how long the result of an AtMostOnce call is remembered. It is a
// NameNode's time, since a Java client may wait two minutes before it retries.
const retryCacheLife = 10 * time.Minute

// repeats answers the repeats of AtMostOnce calls from the retry cache.
type repeats struct {
	dispatcher *dispatcher
	cache      retrycache.Cache[*job]
	expirer    *loop.Alarm
}

func (rs *repeats) init(d *dispatcher) {
	rs.dispatcher = d
	rs.cache = retrycache.Cache[*job]{Limit: d.service.spec.RetryCache, Life: retryCacheLife}
	rs.expirer = d.newAlarm(rs.expire)
}

func remembered(j *job) bool {
	return j.endpoint.sig.AtMostOnce && j.remote != nil && j.remote.Kind == codec.Call
}

func cacheKey(j *job) retrycache.Key {
	session := j.remote.Session
	return retrycache.Key{Identity: session.Identity, Client: session.Client, Method: j.endpoint.index, ID: j.remote.ID}
}

// admit reports whether j is to run. If not, it has been answered, or will be with its first attempt.
func (rs *repeats) admit(j *job) bool {
	mayHaveRun := j.remote.Flags&codec.Replay != 0 && !rs.dispatcher.service.spec.GuardsRepeats
	attempt := retrycache.Attempt{Number: j.remote.Attempt, Replay: mayHaveRun}
	verdict, first := rs.cache.Admit(cacheKey(j), attempt, j)
	switch verdict {
	case retrycache.Answer:
		rs.answer(j, first)
	case retrycache.Forgotten:
		rs.dispatcher.completions.refuse(j, Errorf(Unavailable, Unknown,
			"an earlier attempt at %v may have run, and this service has no record of it", j.endpoint.sig))
	}
	return verdict == retrycache.Run
}

func (rs *repeats) record(j *job, r *result) {
	first := retrycache.Result{Body: r.body}
	if r.err != nil {
		refusal := j.remote.Session.Refusal
		first = retrycache.Result{Fault: r.err.fault()}
		first.NotRun = r.err.Outcome == NotRun || refusal != nil && refusal(first.Fault)
	}
	for _, repeat := range rs.cache.Record(cacheKey(j), j, first, rs.dispatcher.now) {
		rs.answer(repeat, first)
	}
	rs.expirer.Set(rs.cache.Life / 4)
}

func (rs *repeats) answer(j *job, first retrycache.Result) {
	j.dropBody()
	var r result
	if first.Fault != nil {
		r.err = fromFault(first.Fault)
	} else {
		r.body = append(j.remote.Session.Sink.Buffer(len(first.Body)), first.Body...)
	}
	rs.dispatcher.completions.complete(j, &r)
}

func (rs *repeats) expire() {
	rs.cache.Expire(rs.dispatcher.now)
	if rs.cache.Bytes() > 0 {
		rs.expirer.Set(rs.cache.Life / 4)
	}
}
