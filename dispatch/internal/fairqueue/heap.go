package fairqueue

import "container/heap"

// flowHeap implements heap.Interface, with the flow whose turn is next on top.
type flowHeap[T any] []*Flow[T]

func (h flowHeap[T]) Len() int { return len(h) }

func (h flowHeap[T]) Less(i, j int) bool {
	return h[i].start < h[j].start || h[i].start == h[j].start && h[i].turn < h[j].turn
}

func (h flowHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *flowHeap[T]) Push(flow any) {
	f := flow.(*Flow[T])
	f.index = len(*h)
	*h = append(*h, f)
}

func (h *flowHeap[T]) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return f
}

// firstItem returns the first item of the first flow that has one.
func (h *flowHeap[T]) firstItem() (item T, ok bool) {
	for len(*h) > 0 {
		f := (*h)[0]
		if f.entries.count > 0 {
			return f.entries.at(0).item, true
		}
		f.listed = false // Remove or Evict has emptied it
		heap.Pop(h)
	}
	return item, false
}
