package receipt

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLedgerActsAsASortedMapAndStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ledger Ledger[uint64]
	model := map[uint64]bool{1: true} // never removed, like a send to a stuck key
	*ledger.Add(1) = 10
	for id := uint64(2); id < 20000; id++ {
		*ledger.Add(id) = 10 * id
		model[id] = true
		for _, old := range []uint64{id - random.Uint64N(50), id - 50} {
			if old == 1 {
				continue
			}
			v := ledger.Find(old)
			require.Equal(t, model[old], v != nil)
			require.True(t, v == nil || *v == 10*old)
			ledger.Remove(old)
			delete(model, old)
		}
	}
	var ids []uint64
	for id := range ledger.All() {
		ids = append(ids, id)
	}
	require.Equal(t, slices.Sorted(maps.Keys(model)), ids)
	require.Equal(t, len(model), ledger.Len())
	require.Less(t, cap(ledger.entries), 256)
}

func TestHistoryTellsEachFate(t *testing.T) {
	var h History
	h.AdmitSend(1)
	h.AdmitSend(2)
	h.RefuseSend(3)
	h.AdmitCall(5)
	h.AdmitCall(6)
	h.RefuseCall(6)
	h.FinishSend(2)
	require.Equal(t, []Fate{Running, Handled, Refused, Missing}, []Fate{h.Fate(1, Send), h.Fate(2, Send), h.Fate(3, Send), h.Fate(7, Send)})
	require.Equal(t, []Fate{Missing, Handled, Missing}, []Fate{h.Fate(4, Call), h.Fate(5, Call), h.Fate(6, Call)})
}

func TestHistoryIsBoundedAndNeverGuesses(t *testing.T) {
	var h History
	for id := uint64(1); id < 100000; id += 2 {
		h.RefuseSend(id)
		h.AdmitCall(id + 1)
	}
	require.Equal(t, Forgotten, h.Fate(1, Send))
	require.Equal(t, Forgotten, h.Fate(2, Call))
	require.Equal(t, Refused, h.Fate(99999, Send))
	require.Less(t, h.Size(), 256<<10)
}

func FuzzEntries(f *testing.F) {
	f.Add(Append(Append(nil, 1<<40, Running), 3, Missing))
	f.Fuzz(func(t *testing.T, body []byte) {
		var again []byte
		for id, fate := range Entries[Fate](body) {
			again = Append(again, id, fate)
		}
		require.Equal(t, maps.Collect(Entries[Fate](body)), maps.Collect(Entries[Fate](again)))
	})
}
