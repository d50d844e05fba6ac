package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/stagecoach/stagecoach/registry/cluster"
)

// owners checks that a key has one owner at a time: its record is committed only by the
// node that the store names as its shard's owner, and that has not been evicted.
type owners struct {
	mu     sync.Mutex // makes a look at the owners and the commit one step
	breach error
}

func (o *owners) check() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.breach
}

// witnessed is one node's way to a store that never blocks.
type witnessed struct {
	cluster.Store
	owners  *owners
	address string
}

func (s witnessed) Commit(ctx context.Context, writes []cluster.Write) error {
	s.owners.mu.Lock()
	defer s.owners.mu.Unlock()
	var breach error
	for _, w := range writes {
		breach = errors.Join(breach, s.mayWrite(ctx, w.Key))
	}
	err := s.Store.Commit(ctx, writes)
	if err == nil && s.owners.breach == nil {
		s.owners.breach = breach
	}
	return err
}

func (s witnessed) mayWrite(ctx context.Context, row string) error {
	service, hash, isRecord := strings.Cut(row, "/key/")
	if !isRecord {
		return nil
	}
	owner := s.field(ctx, service+"/shard/"+hash[:2], "owner")
	if address := s.field(ctx, service+"/node/"+owner, "address"); address != s.address {
		return fmt.Errorf("two owners: %s committed %s, whose owner is the node %q at %q", s.address, row, owner, address)
	}
	return nil
}

// field returns "" if there is no such row.
func (s witnessed) field(ctx context.Context, row, name string) string {
	var fields map[string]any
	values, _ := s.Get(ctx, []string{row})
	_ = cbor.Unmarshal(values[0], &fields)
	text, _ := fields[name].(string)
	return text
}
