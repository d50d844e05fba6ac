package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// The kinds of node under a name.
const (
	providerKind  = "provider"
	candidateKind = "candidate"
)

// ofKind keeps the children that start with prefix, oldest first.
func ofKind(children []string, prefix string) []string {
	children = slices.DeleteFunc(children, func(child string) bool { return !strings.HasPrefix(child, prefix) })
	slices.SortFunc(children, func(a, b string) int { return cmp.Compare(sequence(a), sequence(b)) })
	return children
}

// sequence returns the ten digits that ZooKeeper has put at the end of a node's name.
func sequence(node string) string { return node[max(len(node)-10, 0):] }

// children returns the up-to-date children of dir that start with prefix, oldest first.
func (s *session) children(ctx context.Context, dir, prefix string) (children []string, err error) {
	err = s.retry(ctx, func() (err error) {
		_, err = s.conn.Sync(dir)
		if err == nil {
			children, _, err = s.conn.Children(dir)
		}
		return ignore(err, zk.ErrNoNode)
	})
	return ofKind(children, prefix), err
}

func (s *session) remove(ctx context.Context, dir string, children []string) error {
	for _, child := range children {
		if err := s.retry(ctx, func() error { return ignore(s.conn.Delete(dir+"/"+child, -1), zk.ErrNoNode) }); err != nil {
			return fmt.Errorf("removing %s/%s: %w", dir, child, err)
		}
	}
	return nil
}

func (s *session) removeAll(ctx context.Context, dir, prefix string) error {
	children, err := s.children(ctx, dir, prefix)
	if err != nil {
		return err
	}
	return s.remove(ctx, dir, children)
}

func (s *session) makeDir(dir string) error {
	_, err := s.conn.Create(dir, nil, zk.FlagPersistent, s.ACL)
	if !errors.Is(err, zk.ErrNoNode) {
		return ignore(err, zk.ErrNodeExists)
	}
	if err := s.makeDir(path.Dir(dir)); err != nil {
		return err
	}
	return s.makeDir(dir)
}

// withNode keeps an ephemeral sequential node for lease while use runs. The lease's
// id in its name finds a node whose creation was not acknowledged.
func (s *session) withNode(ctx context.Context, kind string, lease registry.Lease, use func(node string) error) error {
	dir, prefix := s.dir(lease.Name), kind+"-"+lease.ID+"-"
	defer s.removeAll(s.ctx, dir, prefix) //nolint:errcheck // What is left goes with the session.

	var node string
	create := func() (err error) {
		node, err = s.conn.Create(dir+"/"+prefix, []byte(naming.ProviderURL(lease.Name, lease.Address)), zk.FlagEphemeralSequential, s.ACL)
		return err
	}
	err := s.retry(ctx, func() error {
		if err := create(); !errors.Is(err, zk.ErrNoNode) {
			return err
		}
		if err := s.makeDir(dir); err != nil {
			return err
		}
		return create()
	})
	if err != nil {
		return err
	}
	if err := s.removeOlder(ctx, node, prefix); err != nil {
		return err
	}
	return use(node)
}

// removeOlder removes the siblings that start with prefix and came before node.
func (s *session) removeOlder(ctx context.Context, node, prefix string) error {
	siblings, err := s.children(ctx, path.Dir(node), prefix)
	if err != nil {
		return err
	}
	return s.remove(ctx, path.Dir(node), slices.DeleteFunc(siblings, func(sibling string) bool { return sequence(sibling) >= sequence(node) }))
}

// awaitRemoval returns nil once node is gone and the session is not.
func (s *session) awaitRemoval(ctx context.Context, node string) error {
	for {
		var changed <-chan zk.Event
		err := s.retry(ctx, func() (err error) {
			_, _, changed, err = s.conn.GetW(node)
			if errors.Is(err, zk.ErrNoNode) {
				// An expiring session may still see its own nodes go, but cannot sync.
				_, err = s.conn.Sync(node)
			}
			return err
		})
		if err != nil || changed == nil {
			return err
		}
		if err := await(ctx, s, changed); err != nil {
			return err
		}
	}
}
