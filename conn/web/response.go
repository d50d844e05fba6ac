package web

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// response is a call's http.ResponseWriter as package connect sees it. It flushes only
// when the call says so, which lets a whole reply share one write.
type response struct {
	http.ResponseWriter
	control  *http.ResponseController
	grpc     bool
	patience time.Duration // for each writePiece of a large reply; 0 is without limit
	begun    bool          // the headers can no longer change
}

const writePiece = 128 << 10

// Flush is the one that connect calls after every message.
func (*response) Flush() {}

func (r *response) flush() {
	r.begin()
	_ = r.control.Flush() // if the caller has gone, the context says so
}

func (r *response) begin() {
	if r.grpc && !r.begun {
		r.Header()["Content-Length"] = nil // which net/http would add to a short body, and HTTP/1.1 then has no trailers
		r.Header()["Date"] = nil           // which gRPC's servers do not send
	}
	r.begun = true
}

// Write gives up on a caller that stops reading a large reply, which holds part of the budget.
func (r *response) Write(p []byte) (written int, err error) {
	r.begin()
	if len(p) <= writePiece/4 || r.patience == 0 {
		return r.ResponseWriter.Write(p)
	}
	for piece := range slices.Chunk(p, writePiece) {
		_ = r.control.SetWriteDeadline(time.Now().Add(r.patience)) // a wrapped writer may have none
		n, err := r.ResponseWriter.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// finish sends a gRPC error that nothing came before as headers alone. gRPC's clients
// retry only after a response of that form.
func (r *response) finish() {
	if !r.grpc || r.begun {
		return
	}
	r.begin()
	header := r.Header()
	for name, values := range header {
		if trailer, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			delete(header, name)
			header[trailer] = values
		}
	}
}
