package web

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestUploadsBeyondTheBudgetTakeTurns(t *testing.T) {
	for _, size := range []int{30 << 10, 100 << 10} {
		const uploads, items, budget = 30, 3, 1 << 20
		r := newRig(t, conn.ServerConfig{Budget: budget})
		upload := dispatch.NewDuplex[*text, *text](dispatch.Protocol{Name: "Files", Codec: lab.Codec}, "Upload")
		r.add(dispatch.Spec{}, upload.Handle(func(ctx context.Context, in *dispatch.Receiver[*text], _ *dispatch.Sender[*text]) (err error) {
			<-r.release
			for i := 0; i < items && err == nil; i++ {
				_, err = in.Recv(ctx)
			}
			return err
		}))
		var streams []*connect.BidiStreamForClient[text, text]
		for range uploads {
			r.h2 = r.newH2Client()
			stream := r.client(upload, connect.WithGRPC()).CallBidiStream(t.Context())
			require.NoError(t, stream.Send(nil)) // only the headers
			streams = append(streams, stream)
		}
		r.until(func(s conn.Stats) bool { return s.Requests == uploads })

		var wg sync.WaitGroup
		for _, stream := range streams {
			wg.Go(func() {
				for range items {
					assert.NoError(t, stream.Send(&text{Value: strings.Repeat("x", size)}))
				}
				_ = stream.CloseRequest() // the stream may be over
				_, err := stream.Receive()
				assert.ErrorIs(t, err, io.EOF, "items of %d bytes", size)
			})
		}
		r.until(func(s conn.Stats) bool { return s.BudgetUsed > budget/2 })
		close(r.release)
		wg.Wait()
		r.holdsNothing()
	}
}
