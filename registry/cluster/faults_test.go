package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/storetest"
)

// memoryStore works on fake time.
type memoryStore struct {
	mu   sync.Mutex
	rows map[string][]byte
	keys []string // sorted, or nil
	read int      // rows that it has returned
}

func newMemoryStore() *memoryStore { return &memoryStore{rows: make(map[string][]byte)} }

func TestTheStoreOfTheseTestsConforms(t *testing.T) {
	storetest.Run(t, func(*testing.T) cluster.Store { return newMemoryStore() })
}

func (s *memoryStore) Get(_ context.Context, keys []string) (values [][]byte, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		values = append(values, bytes.Clone(s.rows[key]))
	}
	s.read += len(keys)
	return values, nil
}

func (s *memoryStore) Scan(_ context.Context, from, to string, limit int) (rows []cluster.Row, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys = slices.Sorted(maps.Keys(s.rows))
	}
	first, _ := slices.BinarySearch(s.keys, from)
	for _, key := range s.keys[first:] {
		if key >= to || len(rows) == limit {
			break
		}
		rows = append(rows, cluster.Row{Key: key, Value: bytes.Clone(s.rows[key])})
	}
	s.read += len(rows)
	return rows, nil
}

func (s *memoryStore) Commit(_ context.Context, writes []cluster.Write) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if w.Conditional && !bytes.Equal(s.rows[w.Key], w.Old) {
			return cluster.ErrConflict
		}
	}
	for _, w := range writes {
		i, found := slices.BinarySearch(s.keys, w.Key)
		switch {
		case s.keys == nil:
		case w.Value == nil && found:
			s.keys = slices.Delete(s.keys, i, i+1)
		case w.Value != nil && !found:
			s.keys = slices.Insert(s.keys, i, w.Key)
		}
		s.rows[w.Key] = bytes.Clone(w.Value)
		if w.Value == nil {
			delete(s.rows, w.Key)
		}
	}
	return nil
}

// under returns the rows whose keys have a prefix.
func (s *memoryStore) under(prefix string) []cluster.Row {
	rows, _ := s.Scan(context.Background(), prefix, prefix+"\xff", 1<<30)
	return rows
}

type storeFault int32

const (
	storeWorks     storeFault = iota
	storeFails                // at once, as a full disk does
	storeHangs                // as behind a cut
	acksAreLost               // half of the commits land, and return an error
	commitsAreLate            // they return an error, and land up to 2 s later
	acksAreHeld               // commits of records land, and then hang
	syncsFail                 // commits can be read, but return an error and are not durable
)

// faultyStore is one node's way to a store.
type faultyStore struct {
	cluster.Store
	latency time.Duration
	fault   atomic.Int32
	commits atomic.Int64
	late    sync.WaitGroup
}

var errStore = errors.New("no space left on device")

func (s *faultyStore) set(fault storeFault)      { s.fault.Store(int32(fault)) }
func (s *faultyStore) has(fault storeFault) bool { return s.fault.Load() == int32(fault) }

func (s *faultyStore) travel(ctx context.Context) error {
	time.Sleep(s.latency)
	for s.has(storeHangs) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if s.has(storeFails) {
		return errStore
	}
	return ctx.Err()
}

func (s *faultyStore) Get(ctx context.Context, keys []string) ([][]byte, error) {
	if err := s.travel(ctx); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, keys)
}

func (s *faultyStore) Scan(ctx context.Context, from, to string, limit int) ([]cluster.Row, error) {
	if err := s.travel(ctx); err != nil {
		return nil, err
	}
	return s.Store.Scan(ctx, from, to, limit)
}

func (s *faultyStore) Commit(ctx context.Context, writes []cluster.Write) error {
	if err := s.travel(ctx); err != nil {
		return err
	}
	s.commits.Add(1)
	if s.has(commitsAreLate) {
		s.late.Go(func() {
			time.Sleep(rand.N(2 * time.Second))
			_ = s.Store.Commit(context.Background(), writes)
		})
		return errStore
	}
	err := s.Store.Commit(ctx, writes)
	hasRecord := slices.ContainsFunc(writes, func(w cluster.Write) bool { return strings.Contains(w.Key, "/key/") })
	switch {
	case s.has(acksAreLost) && rand.N(2) == 0, s.has(syncsFail) && err == nil:
		return errStore
	case s.has(acksAreHeld) && hasRecord:
		s.set(storeHangs)
		return errors.Join(s.travel(ctx), errStore)
	}
	return err
}

type linkFault int

const (
	linkWorks    linkFault = iota
	requestsLost           // what the dialling side writes vanishes
	repliesLost            // what it would read vanishes
	refused                // connections break, and dials are refused
)

// links is one process's dialer, with a fault for each address, or for all under "".
type links struct {
	next   func(ctx context.Context, network, address string) (net.Conn, error)
	mu     sync.Mutex
	faults map[string]linkFault
	conns  []*faultyConn
}

func (l *links) set(address string, fault linkFault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults == nil {
		l.faults = make(map[string]linkFault)
	}
	l.faults[address] = fault
	for _, c := range l.conns {
		if address == "" || c.address == address {
			c.suffer(fault)
		}
	}
}

func (l *links) dial(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := l.next(ctx, network, address)
	if err != nil && strings.Contains(err.Error(), "connection refused") {
		err = syscall.ECONNREFUSED
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c, fault := &faultyConn{Conn: raw, address: address}, max(l.faults[address], l.faults[""])
	c.suffer(fault)
	if fault == refused {
		return nil, syscall.ECONNREFUSED
	}
	l.conns = append(l.conns, c)
	return c, nil
}

// faultyConn never recovers, since a stream that has lost bytes cannot.
type faultyConn struct {
	net.Conn
	address    string
	mute, deaf atomic.Bool
}

func (c *faultyConn) suffer(fault linkFault) {
	switch fault {
	case requestsLost:
		c.mute.Store(true)
	case repliesLost:
		c.deaf.Store(true)
	case refused:
		c.Close()
	}
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.mute.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.deaf.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}
