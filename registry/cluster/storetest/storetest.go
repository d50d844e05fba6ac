// Package storetest checks that a cluster.Store keeps its contract.
//
//	storetest.Run(t, func(*testing.T) cluster.Store { return newMemoryStore() })
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// Run runs each check as a subtest, on an empty store that open returns for it.
// It cannot check that a commit survives a loss of power.
func Run(t *testing.T, open func(*testing.T) cluster.Store) {
	for _, check := range []struct {
		name string
		run  func(subject)
	}{
		{"GetSeesWritesAndDeletions", getSeesWrites},
		{"ScanKeepsByteOrderAndBounds", scanKeepsOrder},
		{"AFailedConditionChangesNothing", failedCondition},
		{"TheLargestCommitFits", largestCommit},
		{"SlicesAreNotShared", slicesAreNotShared},
		{"AnEndedContextIsNoConflict", endedContext},
		{"OneOfManyCreatorsWins", oneCreatorWins},
		{"RacingCommitsAreSerial", racingCommits},
		{"NoCommitFollowsAnEviction", noCommitAfterEviction},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(subject{t, open(t)}) })
	}
}

// subject is a store under test. Its methods are for the test's own goroutine.
type subject struct {
	*testing.T
	store cluster.Store
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) equal(want, got any) {
	s.Helper()
	if !reflect.DeepEqual(want, got) {
		s.Fatalf("got %.500q, want %.500q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s subject) commit(writes ...cluster.Write) {
	s.Helper()
	s.must(s.store.Commit(s.Context(), writes))
}

func (s subject) get(keys ...string) [][]byte {
	s.Helper()
	values, err := s.store.Get(s.Context(), keys)
	s.must(err)
	return values
}

func (s subject) scan(from, to string, limit int) (keys []string) {
	s.Helper()
	rows, err := s.store.Scan(s.Context(), from, to, limit)
	s.must(err)
	for _, row := range rows {
		keys = append(keys, row.Key)
	}
	return keys
}

// race runs the functions side by side, and returns their errors in no order.
func (s subject) race(racers ...func() error) (errs []error) {
	sys := actor.NewSystem(actor.Config{})
	defer func() { s.must(sys.Stop(context.Background())) }()
	results := make(chan error, len(racers))
	for _, racer := range racers {
		_, err := actor.Loop(sys, actor.Spec{}, func(*actor.Context[struct{}]) (func(context.Context) error, error) {
			return func(context.Context) error {
				err := errors.New("the store panicked")
				defer func() { results <- err }()
				err = racer()
				return nil
			}, nil
		})
		s.must(err)
	}
	for range racers {
		errs = append(errs, <-results)
	}
	return errs
}

func value(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func put(key, text string) cluster.Write { return cluster.Write{Key: key, Value: value(text)} }

func swap(key, old, text string) cluster.Write {
	return cluster.Write{Key: key, Value: value(text), Conditional: true, Old: value(old)}
}

func getSeesWrites(s subject) {
	s.equal([][]byte{nil}, s.get("a"))
	s.commit(put("a", "1"), put("b", "2"), put("c", "3"))
	s.commit(put("a", "4"), put("b", ""), put("never written", ""))
	s.equal([][]byte{value("3"), nil, value("4"), value("3")}, s.get("c", "b", "a", "c"))
}

func scanKeepsOrder(s subject) {
	keys := []string{"k/", "k/\x00", "k/\x00\x00", "k/A", "k/a", "k/a ", "k/b", "k/é", "k/\xff", "k/\xff" + strings.Repeat("x", 2045)}
	for i := range keys {
		s.commit(put(keys[len(keys)-1-i], "\x00\xff"))
	}
	s.commit(put("k", "before"), put("k0", "after"))
	s.equal(keys, s.scan("k/", "k0", 100))
	s.equal(keys[1:4], s.scan(keys[1], "k0", 3))
	s.equal(keys[3:6], s.scan(keys[3], keys[6], 100))
	s.equal([]string(nil), s.scan("x", "y", 100))
	s.equal([][]byte{value("\x00\xff")}, s.get(keys[len(keys)-1]))
}

func failedCondition(s subject) {
	s.commit(swap("a", "", "1"), swap("b", "", "1"), put("c", "1"))
	for _, failing := range []cluster.Write{swap("b", "2", "3"), swap("b", "", "3"), swap("b", "2", ""), swap("d", "1", "3")} {
		err := s.store.Commit(s.Context(), []cluster.Write{swap("a", "1", "2"), put("c", ""), put("e", "1"), swap("f", "", "1"), failing})
		if !errors.Is(err, cluster.ErrConflict) {
			s.Fatalf("a commit with the failing condition %+v returned %v, want ErrConflict", failing, err)
		}
		s.equal([][]byte{value("1"), value("1"), value("1"), nil, nil, nil}, s.get("a", "b", "c", "d", "e", "f"))
	}
	s.commit(swap("a", "1", "2"), swap("b", "1", ""))
	s.equal([][]byte{value("2"), nil}, s.get("a", "b"))
}

func largestCommit(s subject) {
	large := strings.Repeat("0123456789abcdef", 1<<16)
	writes := []cluster.Write{put("large", large)}
	for i := range 2048 {
		writes = append(writes, put(fmt.Sprint("k/", i), large[:2048]))
	}
	s.commit(writes...)
	s.equal(2048, len(s.scan("k/", "k0", 5000)))
	s.equal([][]byte{value(large)}, s.get("large"))
}

func slicesAreNotShared(s subject) {
	s.commit(put("a", "1"))
	clear(s.get("a")[0])
	rows, err := s.store.Scan(s.Context(), "a", "b", 1)
	s.must(err)
	s.equal([]cluster.Row{{Key: "a", Value: value("1")}}, rows)
	clear(rows[0].Value)
	s.equal([][]byte{value("1")}, s.get("a"))
}

func endedContext(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	if err := s.store.Commit(ctx, []cluster.Write{swap("a", "", "1")}); errors.Is(err, cluster.ErrConflict) {
		s.Fatal("a commit whose condition holds returned ErrConflict")
	}
	s.commit(put("b", "1"))
}

func oneCreatorWins(s subject) {
	for round := range 10 {
		key := fmt.Sprint(round, "/")
		var racers []func() error
		for i := range 4 {
			racers = append(racers, func() error {
				return s.store.Commit(s.Context(), []cluster.Write{swap(key, "", "1"), put(fmt.Sprint(key, i), "1")})
			})
		}
		winners := 0
		for _, err := range s.race(racers...) {
			if !errors.Is(err, cluster.ErrConflict) {
				s.must(err)
				winners++
			}
		}
		s.equal(1, winners)
		s.equal(2, len(s.scan(key, key+"9", 100)))
	}
}

// racingCommits counts in one row and copies the count to another. No increment may
// be lost, and no scan may see half of one.
func racingCommits(s subject) {
	const racers, each = 4, 25
	s.commit(put("copy", "0"), put("count", "0"))
	increment := func() error {
		for done := 0; done < each; {
			rows, err := s.store.Scan(s.Context(), "copy", "d", 2)
			if err != nil {
				return err
			}
			if len(rows) != 2 || !bytes.Equal(rows[0].Value, rows[1].Value) {
				return fmt.Errorf("a scan saw part of a commit: %q", rows)
			}
			old := string(rows[1].Value)
			count, _ := strconv.Atoi(old)
			next := strconv.Itoa(count + 1)
			err = s.store.Commit(s.Context(), []cluster.Write{put("copy", next), swap("count", old, next)})
			if err == nil {
				done++
			} else if !errors.Is(err, cluster.ErrConflict) {
				return err
			}
		}
		return nil
	}
	s.must(errors.Join(s.race(increment, increment, increment, increment)...))
	s.equal(strconv.Itoa(racers*each), string(s.get("count")[0]))
}

// noCommitAfterEviction races a node's commit with the deletion of its row.
func noCommitAfterEviction(s subject) {
	for round := range 30 {
		node, state := fmt.Sprint("node/", round), fmt.Sprint("state/", round)
		s.commit(put(node, "1"))
		errs := s.race(
			func() error {
				return s.store.Commit(s.Context(), []cluster.Write{swap(node, "1", "2"), put(state, "1")})
			},
			func() error { return s.store.Commit(s.Context(), []cluster.Write{swap(node, "1", "")}) })
		if (errs[0] == nil) == (errs[1] == nil) {
			s.Fatalf("exactly one of two commits with one condition must succeed; they returned %v", errs)
		}
		values := s.get(node, state)
		s.equal(values[0] == nil, values[1] == nil)
	}
}
