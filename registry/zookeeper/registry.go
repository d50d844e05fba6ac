package zookeeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// releaseTimeout keeps an ensemble that is down from holding up a provider's end.
const releaseTimeout = time.Second

// bounded gives an operation the default deadline of a call.
func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, dispatch.DefaultTimeout)
}

func (c *client) Hold(ctx context.Context, lease registry.Lease, granted func()) error {
	if err := errors.Join(naming.CheckBinding(lease.Name, lease.Address), naming.CheckName(lease.ID)); err != nil {
		return err
	}
	return c.do(ctx, releaseTimeout, func(s *session) error {
		return s.occupy(ctx, providerKind, lease, func(node string) error {
			if lease.Replace {
				if err := s.removeOlder(ctx, node, providerKind); err != nil {
					return err
				}
			}
			if ctx.Err() == nil {
				granted()
			}
			if err := s.outlive(ctx, node); err != nil {
				return err
			}
			return registry.ErrUnbound
		})
	})
}

func (c *client) Unbind(ctx context.Context, name string) error {
	if err := naming.CheckName(name); err != nil {
		return err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	return c.do(ctx, 0, func(s *session) error { return s.removeAll(ctx, s.dir(name), providerKind) })
}

func (c *client) List(ctx context.Context) (map[string][]string, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	all := make(map[string][]string)
	err := c.do(ctx, 0, func(s *session) error {
		names, err := s.children(ctx, s.root, "")
		if err != nil {
			return err
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return naming.CheckName(name) != nil }) {
			nodes, err := s.children(ctx, s.dir(name), providerKind)
			if ignore(err, zk.ErrNoAuth) != nil { // one hidden name hides no other
				return err
			}
			d := directory{session: s, name: name}
			if _, err := d.update(ctx, nodes); err != nil {
				return err
			}
			if len(d.addresses) > 0 {
				all[name] = slices.Sorted(maps.Keys(d.addresses))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (c *client) Follow(ctx context.Context, name string, report func(registry.Change)) error {
	if err := naming.CheckName(name); err != nil {
		return err
	}
	return c.do(ctx, 0, func(s *session) error {
		d := directory{session: s, name: name}
		for first := true; ; first = false {
			nodes, changed, err := d.watch(ctx)
			if err != nil {
				return err
			}
			change, err := d.update(ctx, nodes)
			if err != nil {
				return err
			}
			if ctx.Err() == nil && (first || len(change.Added)+len(change.Removed) > 0) {
				report(change)
			}
			if err := await(ctx, s, changed); err != nil {
				return err
			}
		}
	})
}

// directory remembers one name's nodes, so that each is read only once.
type directory struct {
	*session
	name      string
	nodes     map[string]string // the address in each; empty if it has none
	addresses map[string]bool
}

// watch returns the providers' nodes, and a channel that tells of the next change.
func (d *directory) watch(ctx context.Context) (nodes []string, changed <-chan zk.Event, err error) {
	dir := d.dir(d.name)
	err = d.retry(ctx, func() (err error) {
		for exists := true; exists && err == nil; {
			if nodes, _, changed, err = d.conn.ChildrenW(dir); !errors.Is(err, zk.ErrNoNode) {
				break
			}
			exists, _, changed, err = d.conn.ExistsW(dir)
		}
		return err
	})
	return ofKind(nodes, providerKind), changed, err
}

func (d *directory) update(ctx context.Context, nodes []string) (change registry.Change, err error) {
	known, addresses := make(map[string]string, len(nodes)), make(map[string]bool, len(nodes))
	for _, node := range nodes {
		address, ok := d.nodes[node]
		if !ok {
			if address, err = d.read(ctx, node); err != nil {
				return change, err
			}
		}
		if known[node] = address; address != "" {
			addresses[address] = true
		}
	}
	change.Added, change.Removed = naming.Diff(d.addresses, addresses)
	d.nodes, d.addresses = known, addresses
	return change, nil
}

// read returns a provider's address. One node that is gone, unreadable or
// malformed has none, and does not hide the others.
func (d *directory) read(ctx context.Context, node string) (string, error) {
	var data []byte
	node = d.dir(d.name) + "/" + node
	err := d.retry(ctx, func() (err error) {
		data, _, err = d.conn.Get(node)
		return err
	})
	if err != nil && !answered(err) || errors.Is(err, zk.ErrNoNode) {
		return "", ignore(err, zk.ErrNoNode)
	}
	u, malformed := naming.Parse(string(data), registry.DefaultPort)
	if malformed != nil || u.Scheme != naming.Scheme || len(u.Hosts) != 1 || naming.CheckBinding(d.name, u.Hosts[0]) != nil {
		d.log.Warn().Err(err).Str("node", node).Msg("ignoring a node that gives no URL of the form stagecoach://host:port/name")
		return "", nil
	}
	return u.Hosts[0], nil
}
