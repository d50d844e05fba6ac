package zookeeper

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
	"github.com/stagecoach/stagecoach/registry/internal/timeout"
)

func (c *client) Hold(ctx context.Context, lease registry.Lease, granted func()) error {
	if err := errors.Join(naming.CheckBinding(lease.Name, lease.Address), naming.CheckName(lease.ID)); err != nil {
		return err
	}
	return c.do(ctx, timeout.Release, func(s *session) error {
		return s.withNode(ctx, providerKind, lease, func(node string) error {
			if lease.Replace {
				if err := s.removeOlder(ctx, node, providerKind); err != nil {
					return err
				}
			}
			if ctx.Err() == nil {
				granted()
			}
			if err := s.awaitRemoval(ctx, node); err != nil {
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
	ctx, cancel := timeout.Default(ctx)
	defer cancel()
	return c.do(ctx, 0, func(s *session) error { return s.removeAll(ctx, s.dir(name), providerKind) })
}

func (c *client) List(ctx context.Context) (map[string][]string, error) {
	ctx, cancel := timeout.Default(ctx)
	defer cancel()
	var all map[string][]string
	err := c.do(ctx, 0, func(s *session) error {
		names, err := s.children(ctx, s.root, "")
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return naming.CheckName(name) != nil })
		all, err = gather(ctx, c, s, names, func(name string) ([]string, error) { return c.providers(ctx, s, name) })
		return err
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(all, func(_ string, addresses []string) bool { return len(addresses) == 0 })
	return all, nil
}

// providers returns the addresses of a name, in order.
func (c *client) providers(ctx context.Context, s *session, name string) ([]string, error) {
	nodes, err := s.children(ctx, s.dir(name), providerKind)
	if ignore(err, zk.ErrNoAuth) != nil { // one hidden name hides no other
		return nil, err
	}
	d := directory{session: s, client: c, name: name}
	_, err = d.update(ctx, nodes)
	return slices.Sorted(maps.Keys(d.addresses)), err
}

func (c *client) Follow(ctx context.Context, name string, report func(registry.Change)) error {
	if err := naming.CheckName(name); err != nil {
		return err
	}
	return c.start(ctx, 0, func(s *session) error {
		if err := s.awaitFirstServer(ctx); err != nil {
			return err
		}
		d := directory{session: s, client: c, name: name}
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
