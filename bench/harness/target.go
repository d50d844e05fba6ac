package harness

import "fmt"

// BestPeer, as Target.Against, stands for whichever peer did best.
const BestPeer = "the best peer"

// Target is a goal for the Subject: at least Bound for a gain, at most Bound for a cost.
type Target struct {
	Metric  Metric  `json:"metric"`
	Bound   float64 `json:"bound"`
	Against string  `json:"against,omitempty"` // if set, Bound is a multiple of this peer's figure
}

// Faster is the target of a rate that is at least so many times a peer's.
func Faster(times float64, against string) Target {
	return Target{Metric: Rate, Bound: times, Against: against}
}

func (t Target) String() string {
	relation := "at least"
	if t.Metric.LowerIsBetter {
		relation = "at most"
	}
	if t.Against == "" {
		return fmt.Sprintf("%s %s %g", t.Metric.Heading, relation, t.Bound)
	}
	return fmt.Sprintf("%s %s %gx %s", t.Metric.Heading, relation, t.Bound, t.Against)
}

// Status says how a target fared.
type Status string

// A target is Unmeasured when a figure that it needs is absent.
const (
	Met        Status = "met"
	Missed     Status = "missed"
	Unmeasured Status = "not measured"
)

// Verdict is a target beside what was measured.
type Verdict struct {
	Target
	Status Status  `json:"status"`
	Got    float64 `json:"got"`            // the figure, or its ratio to Peer's
	Peer   string  `json:"peer,omitempty"` // who Against turned out to be
}

// Judge compares the Subject's row with the target.
func (t Target) Judge(rows []Row) Verdict {
	v := Verdict{Target: t, Status: Unmeasured}
	_, got, ok := t.best(rows, func(r Row) bool { return r.Peer == Subject })
	if !ok {
		return v
	}
	if t.Against != "" {
		peer, theirs, ok := t.best(rows, func(r Row) bool {
			return r.Peer == t.Against || t.Against == BestPeer && r.Peer != Subject && !r.Floor
		})
		if !ok || theirs == 0 {
			return v
		}
		v.Peer, got = peer, got/theirs
	}
	v.Got, v.Status = got, Met
	if t.better(t.Bound, got) {
		v.Status = Missed
	}
	return v
}

// best finds nothing if a candidate has no figure, since that one might have won.
func (t Target) best(rows []Row, candidate func(Row) bool) (peer string, best float64, found bool) {
	for _, r := range rows {
		if !candidate(r) {
			continue
		}
		value, ok := r.Median[t.Metric.Key]
		if !ok {
			return "", 0, false
		}
		if !found || t.better(value, best) {
			peer, best, found = r.Peer, value, true
		}
	}
	return peer, best, found
}

func (t Target) better(a, b float64) bool {
	if t.Metric.LowerIsBetter {
		return a < b
	}
	return a > b
}
