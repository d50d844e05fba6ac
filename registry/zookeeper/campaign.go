package zookeeper

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
	"github.com/stagecoach/stagecoach/registry/internal/timeout"
)

// campaign queues for the ownership of a name. Once first in line, it calls confirm
// again and again with a time before which no other candidate can be. It returns an
// error when ctx ends or its place is gone.
func (c *client) campaign(ctx context.Context, lease registry.Lease, confirm func(token int64, until time.Time)) error {
	return c.do(ctx, timeout.Release, func(s *session) error {
		return s.withNode(ctx, candidateKind, lease, func(node string) error {
			if err := s.awaitFirstPlace(ctx, node); err != nil {
				return err
			}
			return s.renewOwnership(ctx, node, []byte(naming.ProviderURL(lease.Name, lease.Address)), confirm)
		})
	})
}

// awaitFirstPlace waits until node is the oldest candidate. Each watches only the one before it.
func (s *session) awaitFirstPlace(ctx context.Context, node string) error {
	dir := path.Dir(node)
	for {
		candidates, err := s.children(ctx, dir, candidateKind)
		if err != nil {
			return err
		}
		switch place := slices.Index(candidates, path.Base(node)); place {
		case -1:
			return zk.ErrNoNode
		case 0:
			return nil
		default:
			if err := s.awaitRemoval(ctx, dir+"/"+candidates[place-1]); err != nil {
				return err
			}
		}
	}
}

// renewOwnership proves by writes that the session lives; a read could come from a server
// that is itself cut off. A write that was sent at t vouches for half the session
// time-out from t. The other half allows for clocks that differ in rate, and for the
// leader hearing late of a follower's clients.
func (s *session) renewOwnership(ctx context.Context, node string, data []byte, confirm func(token int64, until time.Time)) error {
	for {
		var sent time.Time
		var stat *zk.Stat
		err := s.retry(ctx, func() (err error) {
			sent = time.Now()
			stat, err = s.conn.Set(node, data, -1)
			return err
		})
		if err != nil {
			return err
		}
		confirm(stat.Czxid, sent.Add(s.granted/2))
		if err := await(ctx, s, time.After(s.granted/8)); err != nil {
			return err
		}
	}
}
