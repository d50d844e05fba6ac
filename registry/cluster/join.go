package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
	"github.com/stagecoach/stagecoach/registry/internal/timeout"
)

// Join makes a service from Keyed a node of its cluster, at the address of a server
// that offers it. A wildcard host is treated as by registry.Bind. A process that
// offers no address joins with "", and must then be the only node.
//
// Join waits for the store until ctx ends, or for dispatch.DefaultTimeout if ctx has no
// deadline; after that, ctx has no effect. The node lasts as long as parent. Join after
// starting the server, under the same parent: a Shutdown then hands the keys over
// before the server drains. In a Shutdown of the service or of anything above it, the last
// node keeps its keys until it has run the sends that it accepted.
func Join(ctx context.Context, parent actor.Parent, service *dispatch.Service, address string) error {
	h := hostOf(service)
	if h == nil {
		return errors.New("cluster: Join needs a service from cluster.Keyed")
	}
	address, err := advertise(h.name, address)
	if err != nil {
		return err
	}
	if err := checkClient(parent, address, h.router.client); err != nil {
		return err
	}
	ctx, cancel := timeout.Default(ctx)
	defer cancel()

	s := &membership{host: h, service: service, address: address, leave: make(chan struct{}), progress: make(chan error, 16)}
	spec := actor.Spec{Name: "node " + h.name + "#", Mailbox: 256}
	ref, err := actor.Spawn(parent, spec, s.start)
	if err != nil {
		return err
	}
	actor.Attach(ref.Handle, s.report)
	if err := s.await(ctx, ref.Handle); err != nil {
		return errors.Join(fmt.Errorf("joining %s: %w", h.name, err), ref.Stop(context.WithoutCancel(ctx)))
	}
	return nil
}

func advertise(name, address string) (string, error) {
	if address == "" || strings.HasPrefix(address, "unix:") || strings.HasPrefix(address, "/") {
		return address, nil
	}
	address, err := naming.Advertise(address)
	if err != nil {
		return "", err
	}
	return address, naming.CheckBinding(name, address)
}

// checkClient takes this node's address for a sample of its peers'. A Config.Client that
// may not dial them would otherwise show only in the calls for their keys.
func checkClient(parent actor.Parent, address string, cfg conn.ClientConfig) error {
	if address == "" {
		return nil
	}
	client, err := conn.Dial(parent, address, cfg) // it connects only when it is used
	if err != nil {
		return fmt.Errorf("cluster: nodes call each other with Config.Client: %w", err)
	}
	return client.Stop(context.Background())
}

// membership is what lasts from Join until the node has left. It is safe for any goroutine.
type membership struct {
	host     *host
	service  *dispatch.Service
	address  string
	leave    chan struct{} // the member closes it
	progress chan error    // to Join: nil for success, or a failure
	ref      actor.Ref[func(*member)]
	log      zerolog.Logger
}

func (s *membership) await(ctx context.Context, member actor.Handle) error {
	var last error
	for {
		select {
		case last = <-s.progress:
			if last == nil || errors.Is(last, errFormat) || errors.Is(last, errAddressConflict) {
				return last
			}
		case <-member.Done():
			return errors.New("the service or the parent has stopped")
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), last)
		}
	}
}

// tell waits briefly at most, since the member waits for nothing.
func (s *membership) tell(f func(*member)) { _ = s.ref.Send(context.Background(), f) }

// member is the actor that keeps a node running: after an eviction it starts another,
// under a new id. It also fires reminders, and answers for the node in snapshots.
type member struct {
	*membership
	c *actor.Context[func(*member)]

	// Only the member touches these.
	reminders *scheduler
	nodeID    string
	status    inspect.Cluster // the node's last report
	earlier   inspect.Cluster // the counts of the nodes before it
	trouble   error
	failures  int // nodes in a row that did not last
}

func (s *membership) start(c *actor.Context[func(*member)]) (actor.Receive[func(*member)], error) {
	if !chans.Offer(s.host.joined, struct{}{}) {
		return nil, fmt.Errorf("cluster: the service %s has already joined", s.host.name)
	}
	c.Defer(func() { <-s.host.joined })
	if s.ref != c.Self() {
		s.ref, s.log = c.Self(), c.Log().Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})
	}
	m := &member{membership: s, c: c, reminders: newScheduler(s.host, c.Scope, s.log)}
	c.OnShutdown(m.deliverSendsAndLeave)
	c.Watch(s.service, func(context.Context, actor.Ended) error { return m.beginLeave() })
	receive := func(_ context.Context, f func(*member)) error {
		f(m)
		return nil
	}
	return receive, m.startNode(context.Background())
}

func (m *member) startNode(context.Context) error {
	if chans.IsClosed(m.leave) {
		return actor.Done
	}
	s, id, previous, began := m.membership, newID(), m.nodeID, time.Now()
	m.nodeID = id
	actor.Go(m.c.Scope, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.host.runNode(ctx, newNode(s, id, previous))
	}, func(ctx context.Context, _ struct{}, err error) error {
		if err == nil || ctx.Err() != nil || chans.IsClosed(m.leave) {
			return actor.Done
		}
		m.rejoin(err, time.Since(began))
		return nil
	})
	return nil
}

func newNode(s *membership, id, previous string) *node {
	n := &node{
		host: s.host, member: s, id: id, changed: make(chan struct{}, 1), refused: make(chan string, 16),
		dead: map[string]bool{previous: true}, batch: newBatch(s.host.layout),
		staying: make(chan struct{}), dismissed: make(chan struct{}),
	}
	n.ctx, n.evict = context.WithCancelCause(context.Background())
	n.inbox = newInbox(n.ctx.Done())
	n.fence = fence{store: s.host.store, key: s.host.layout.node(id), trouble: func(err error) {
		failed := n.fence.failedCommits
		s.tell(func(m *member) { m.hearOfStore(err, failed) })
	}}
	return n
}

// rejoin waits longer each time, so that a node that cannot stay does not keep shards moving.
func (m *member) rejoin(cause error, lasted time.Duration) {
	if lasted > time.Minute {
		m.failures = 0
	}
	pause := beatPeriod << min(m.failures, 5)
	m.failures++
	m.trouble = cause
	m.earlier = m.counts()
	m.status = inspect.Cluster{}
	chans.Offer(m.progress, cause)
	m.log.Warn().Err(cause).Dur("pause", pause).Msg("the node is out of the cluster, and will join again")
	m.c.After(pause, m.startNode)
}

func (m *member) joined() {
	m.trouble = nil
	chans.Offer(m.progress, nil)
}

func (m *member) hearNode(status inspect.Cluster, gained []*lease) {
	m.status = status
	m.reminders.adopt(gained)
}

func (m *member) hearOfStore(err error, failedCommits uint64) {
	m.status.FailedCommits = failedCommits
	if err == nil {
		m.trouble = nil
		return
	}
	if m.trouble == nil {
		m.log.Warn().Err(err).Msg("the store fails; calls wait until it works again")
	}
	m.trouble = fmt.Errorf("the store fails: %w", err)
	chans.Offer(m.progress, m.trouble)
}

// deliverSendsAndLeave lets the sends that were queued so far arrive first, since the
// other nodes may be about to leave too.
func (m *member) deliverSendsAndLeave(context.Context) error {
	actor.Go(m.c.Scope,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, m.host.router.awaitSends(ctx, "") },
		func(context.Context, struct{}, error) error { return m.beginLeave() })
	return nil
}

func (m *member) beginLeave() error {
	if !chans.IsClosed(m.leave) {
		close(m.leave)
	}
	if m.status.Node == "" { // it has nothing to hand over
		return actor.Done
	}
	return nil
}
