package dispatch

import "github.com/stagecoach/stagecoach/internal/transport"

// requestsPerSlab is how many requests share one allocation. One that lasts long keeps the others.
const requestsPerSlab = 16

// newRequests is described in package bridge.
func newRequests(count int) (blank transport.Requests) {
	slab := make([]struct {
		request transport.Request
		job     job
	}, min(count, requestsPerSlab))
	for i := range slab {
		slab[i].request.Job = &slab[i].job
		blank.Push(&slab[i].request)
	}
	return blank
}

// jobFor returns the job that stands for a request from a connection.
func jobFor(r *transport.Request) *job {
	j := r.Job.(*job)
	j.endpoint, j.remote, j.life, j.lane = r.Endpoint.(*endpoint), r, r.Life, Lane(r.Lane).known()
	return j
}
