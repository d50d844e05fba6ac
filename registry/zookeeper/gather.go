package zookeeper

import "context"

// maxGatherers bounds the keys that one gather works on at once.
const maxGatherers = 32

// gather returns what get makes of each key, or else one of its errors. It works on
// several keys at once, so that a thousand nodes do not take a thousand round trips.
// It is for a job that has the session s.
func gather[T any](ctx context.Context, c *client, s *session, keys []string, get func(key string) (T, error)) (map[string]T, error) {
	type result struct {
		key   string
		value T
		err   error
	}
	todo, results := make(chan string, len(keys)), make(chan result, len(keys))
	for _, key := range keys {
		todo <- key
	}
	close(todo)
	work := func(*session) error {
		for key := range todo {
			value, err := get(key)
			results <- result{key, value, err}
			if err != nil {
				for range todo { // the others need not go on
				}
			}
		}
		return nil
	}
	for range min(len(keys), maxGatherers) - 1 {
		_ = c.ref.TrySend(newJob(work)) // a job that never starts takes no key
	}
	_ = work(s) // its errors are among the results

	all := make(map[string]T, len(keys))
	for range keys {
		select {
		case r := <-results:
			if r.err != nil {
				return nil, r.err
			}
			all[r.key] = r.value
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		}
	}
	return all, nil
}
