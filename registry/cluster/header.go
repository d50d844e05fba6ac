package cluster

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

// The headers by which a call tells its key's owner what it needs to know.
const (
	// epochHeader is the epoch in which the attempt may run.
	epochHeader = "cluster-epoch"
	// callHeader names an AtMostOnce call: "caller number oldest".
	callHeader = "cluster-call"
	// repeatHeader marks an attempt after one in doubt, with a moment before the first: "epoch clock".
	repeatHeader = "cluster-repeat"
	// chainHeader marks a call from a key, and lists the keys that wait for it.
	chainHeader = "cluster-chain"
	// reminderHeader is the id of the reminder that makes the call. It counts only in process.
	reminderHeader = "cluster-reminder"
	// earlyHeader marks a send whose success may be answered before its commit; see sendGroup.
	earlyHeader = "cluster-early"
	// confirmHeader marks a call that runs nothing, and so only waits for the key's commits.
	confirmHeader = "cluster-confirm"
	// originHeader marks a forwarded call, and says who made it; see origin.
	originHeader = "cluster-origin"
)

// attempt is what those headers say. A plain call has none.
type attempt struct {
	plain    bool // it comes from a caller that knows nothing of shards
	epoch    uint64
	call     callID
	repeat   bool
	since    moment
	fromKey  bool
	chain    chain
	reminder uint64
	early    bool
	confirm  bool
}

func attemptOf(info *dispatch.Info) (a attempt, err error) {
	a.plain = info.Peer.Addr != nil
	for name, value := range info.Headers {
		switch name {
		case epochHeader:
			a.plain = false
			a.epoch, err = strconv.ParseUint(value, 10, 64)
		case callHeader:
			a.call, err = parseCallID(value)
		case repeatHeader:
			a.repeat = true
			_, err = fmt.Sscan(value, &a.since.Epoch, &a.since.Clock)
		case chainHeader:
			a.fromKey, a.chain = true, chain(value)
		case reminderHeader:
			if info.Peer.Addr == nil {
				a.reminder, err = strconv.ParseUint(value, 10, 64)
			}
		case earlyHeader:
			a.early = true
		case confirmHeader:
			a.confirm = true
		case originHeader: // host.original has removed it if it is genuine
			return a, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the header %s is not from a node of this node's cluster", name)
		}
		if err != nil {
			return a, dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the header %s: %w", name, err)
		}
	}
	return a, nil
}

func (id callID) String() string {
	return id.Caller + " " + strconv.FormatUint(id.Number, 10) + " " + strconv.FormatUint(id.Oldest, 10)
}

func parseCallID(text string) (id callID, err error) {
	caller, numbers, _ := strings.Cut(text, " ")
	number, oldest, _ := strings.Cut(numbers, " ")
	if len(caller) > 32 {
		return id, strconv.ErrRange
	}
	id.Caller = strings.Clone(caller) // it outlasts the request
	id.Number, err = strconv.ParseUint(number, 10, 64)
	if err == nil {
		id.Oldest, err = strconv.ParseUint(oldest, 10, 64)
	}
	return id, err
}

func withHeader(headers map[string]string, name, value string) map[string]string {
	next := make(map[string]string, len(headers)+1)
	maps.Copy(next, headers)
	next[name] = value
	return next
}

// chain lists the keys whose handlers wait for a call, each as a hash and a comma.
type chain string

const maxChain = 16

func link(service, key string) chain {
	return chain(fmt.Sprintf("%016x,", hashing.String(service+"/"+key)))
}

func (c chain) len() int { return strings.Count(string(c), ",") }

func (c chain) has(link chain) bool { return strings.Contains(string(c), string(link)) }
