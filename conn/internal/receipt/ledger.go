package receipt

import (
	"cmp"
	"iter"
	"slices"
)

// Ledger holds values under rising ids. It is quickest when the oldest is removed
// first, and its memory follows the number that it holds. The zero value is empty.
type Ledger[T any] struct {
	entries []entry[T]
	first   int // those before it are removed
	live    int
}

type entry[T any] struct {
	value   T
	id      uint64
	removed bool
}

// Len returns how many values the ledger holds.
func (l *Ledger[T]) Len() int { return l.live }

// Add makes a zero value under an id that is higher than all that the ledger holds, and
// returns it to be filled in. The pointer is good until the next Add.
func (l *Ledger[T]) Add(id uint64) *T {
	if len(l.entries) == cap(l.entries) && l.live <= len(l.entries)/2 {
		l.entries = slices.DeleteFunc(l.entries, func(e entry[T]) bool { return e.removed })
		l.first = 0
	}
	l.entries = append(l.entries, entry[T]{})
	l.live++
	e := &l.entries[len(l.entries)-1]
	e.id = id
	return &e.value
}

// Find returns the value under id, or nil. The pointer is good until the next Add.
func (l *Ledger[T]) Find(id uint64) *T {
	if e := l.search(id); e != nil {
		return &e.value
	}
	return nil
}

// Remove takes out the value under id, if there is one.
func (l *Ledger[T]) Remove(id uint64) {
	e := l.search(id)
	if e == nil {
		return
	}
	var zero T
	e.value, e.removed = zero, true
	l.live--
	for l.first < len(l.entries) && l.entries[l.first].removed {
		l.first++
	}
}

// All yields the values, oldest first. The loop may remove values, but not add any.
func (l *Ledger[T]) All() iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		for i := l.first; i < len(l.entries); i++ {
			if e := &l.entries[i]; !e.removed && !yield(e.id, &e.value) {
				return
			}
		}
	}
}

func (l *Ledger[T]) search(id uint64) *entry[T] {
	rest := l.entries[l.first:]
	if len(rest) > 0 && rest[0].id == id {
		return &rest[0]
	}
	i, found := slices.BinarySearchFunc(rest, id, func(e entry[T], id uint64) int { return cmp.Compare(e.id, id) })
	if !found || rest[i].removed {
		return nil
	}
	return &rest[i]
}
