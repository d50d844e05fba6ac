package actor

import (
	"slices"
	"strings"
	"time"
)

// maxCrashes is how many crashes a system remembers.
const maxCrashes = 100

// Crash is the latest crash of an actor. Siblings whose names were numbered from
// one Spec.Name share it, so that a crowd of them cannot push the others out.
type Crash struct {
	Path  string // without that number, as in "/pool/handler#"
	Time  time.Time
	Err   error
	Count int // of this crash and those before it
}

// crashList outlasts the actors in it. The newest is first.
type crashList []Crash

func (list *crashList) add(n *node, err error) {
	crash := Crash{Path: n.path, Time: time.Now(), Err: err, Count: 1}
	if strings.HasSuffix(n.spec.Name, "#") {
		crash.Path = strings.TrimRight(n.path, "0123456789")
	}
	others := *list
	if i := slices.IndexFunc(others, func(c Crash) bool { return c.Path == crash.Path }); i >= 0 {
		crash.Count += others[i].Count
		others = slices.Delete(others, i, i+1)
	}
	*list = slices.Insert(others[:min(len(others), maxCrashes-1)], 0, crash)
}
