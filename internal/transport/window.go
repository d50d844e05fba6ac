package transport

// Credit is room in a stream, in items and in bytes.
type Credit struct{ Items, Bytes int }

// FirstWindow is the room that each direction of a stream starts with. Both peers
// assume it, so it is part of the wire format.
var FirstWindow = Credit{Items: 1024, Bytes: 64 << 10}

const (
	greatestWindow = 2 << 20
	// idleCredit is how many used bytes a receiver may leave uncredited while it
	// waits, since they count against a server's budget.
	idleCredit = 4 << 10
)

// any allows an item of any size while there is room for one byte.
func (c Credit) any() bool { return c.Items > 0 && c.Bytes > 0 }

func (c *Credit) add(more Credit) {
	c.Items += more.Items
	c.Bytes += more.Bytes
}

func (c *Credit) take(size int) { c.add(Credit{-1, -size}) }

// window decides when a receiver gives credit, and how much. Its room in bytes
// starts small and doubles as it is used, so a stream that nobody reads holds little.
type window struct {
	size Credit
	used Credit // taken, and not yet credited
}

// take notes an item that the program has taken, and reports whether credit is due.
func (w *window) take(size int) bool {
	w.used.add(Credit{1, size})
	return w.used.Items >= w.size.Items/4 || w.used.Bytes >= w.size.Bytes/2
}

func (w *window) credit() Credit {
	credit := w.used
	growth := min(w.used.Bytes, greatestWindow-w.size.Bytes)
	w.size.Bytes += growth
	credit.Bytes += growth
	w.used = Credit{}
	return credit
}
