package inspect

import (
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// StuckAfter is how long an actor or a handler may stay on one message before it
// counts as stuck.
const StuckAfter = time.Second

// Query says how much of a system to describe. The zero value works.
type Query struct {
	// Match keeps only the actors whose path contains its words in order, and their
	// ancestors. Spaces and slashes separate the words, and case does not matter.
	Match string
	// Limit bounds each list of the snapshot. Actors in trouble, full services and
	// busy connections are kept first. The default is 500.
	Limit int
}

// Snapshot is a system at about one instant. Its counts only grow, so two
// snapshots give rates.
type Snapshot struct {
	Time time.Time
	Took time.Duration
	// Started is when the system began, so a change in it shows a restart.
	Started time.Time
	// Members, Stuck and Problems cover the whole system, whatever the query. A healthy
	// system has no Problems, and one that has ended has no Members.
	Members, Stuck int
	Problems       []Problem `json:",omitempty"`
	DeadLetters    uint64
	Crashes        []Crash `json:",omitempty"` // newest first
	// Actors lists each member before its children, and those in start order.
	Actors   []Actor
	Services []Service
	Servers  []Server
	Clients  []Client
	Clusters []Cluster `json:",omitempty"`
}

// Crash is the latest crash of an actor, or of numbered siblings that share a name.
type Crash struct {
	Path    string // without the number at its end
	Service string `json:",omitempty"` // its path, if the actor was a handler
	Key     string `json:",omitempty"`
	Time    time.Time
	Text    string // without a stack
	Count   int    // of this one and those before it
}

// Actor is one member of the tree.
type Actor struct {
	Path, Name string
	Depth      int // 0 for the system
	State      actor.State
	Restarts   int    `json:",omitempty"`
	Crashes    int    `json:",omitempty"` // of a service's handlers, or of a key's earlier actors
	LastCrash  string `json:",omitempty"`
	// Mailbox is how many messages wait. A supervisor has no Capacity.
	Mailbox, Capacity int
	// Busy is how long it has been on one message: exact for a service's handler,
	// and for a plain actor the time since a snapshot first saw that.
	Busy    time.Duration `json:",omitempty"`
	Method  string        `json:",omitempty"` // that a handler is running
	Key     string        `json:",omitempty"` // that it is running it for
	Queued  int           `json:",omitempty"` // calls and sends that wait for that key
	Omitted int           `json:",omitempty"` // members below it that the limit left out
}

// Stuck reports whether the actor has been on one message for StuckAfter.
func (a Actor) Stuck() bool { return a.Busy >= StuckAfter }

// Full reports whether the actor's mailbox has no room.
func (a Actor) Full() bool { return a.Capacity > 0 && a.Mailbox >= a.Capacity }

// Service is a dispatcher and its handlers.
type Service struct {
	Path  string
	Name  string // its Spec.Name, or else its first protocol
	Lanes []Lane
	// Handlers are live; Busy of them have work in hand, and Stuck of those have
	// had it for StuckAfter.
	Handlers, Busy, Stuck int
	Limit                 int `json:",omitempty"` // how many handlers a pool now lets run at once
	Kept                  int // open streams, and replies still owed
	Restarts              int
	Methods               []Method
	Recent                dispatch.Recent     // of all the methods
	Keys                  []dispatch.KeyStats `json:",omitempty"` // the busiest
}

// Lane is what waits in one lane of a service.
type Lane struct {
	Name                    string
	Queued, Capacity, Bytes int
}

// Full reports whether the lane has reached its bound.
func (l Lane) Full() bool { return l.Queued >= l.Capacity }

// Method counts one method's calls, sends and streams, as dispatch.MethodStats does.
type Method struct {
	Name                   string
	Version                int
	Calls, Failed, Refused uint64
	QueueTime, RunTime     time.Duration // sums over Calls
	Recent                 dispatch.Recent
}

// Server is a listener and its connections. Its counts are those of conn.Totals.
type Server struct {
	Path, Addr                        string
	Services                          []string // their paths
	Requests, Refused, Denied, Culled uint64
	// The recent counts run from an earlier snapshot, about 10 s old at most. They are
	// zero in the first snapshot for a while.
	RecentRequests, RecentRefused, RecentDenied uint64
	BytesIn, BytesOut                           uint64
	Budget, BudgetUsed                          int
	// Open, InFlight and Unwritten cover all connections, listed or not.
	Open, InFlight, Unwritten int
	Connections               []Connection
}

// Connection is one connection of a server.
type Connection struct {
	Path, Peer string
	Identity   string `json:",omitempty"`
	Requests   uint64
	InFlight   int // calls, sends and streams
	Unwritten  int // bytes of replies
	Idle       time.Duration
}

// Client is a client and its connections.
type Client struct {
	Path, Addr string
	Requests   uint64 // put on a connection
	Open       int    // connections
	InFlight   int    // calls, sends and streams
	Waiting    int    // for a connection, or for room in a window
	Unwritten  int    // bytes of requests
	// Trouble says why its last dial failed, if that was recent or it is dialling again.
	Trouble string `json:",omitempty"`
}
