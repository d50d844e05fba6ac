package hadoop_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	suite "github.com/stagecoach/stagecoach/bench/hadoop"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
)

func serve(t *testing.T, wire conn.Wire, routes ...dispatch.Route) string {
	sys := actortest.NewSystem(t)
	service, err := dispatch.Spawn(sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) { return routes, nil })
	require.NoError(t, err)
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{Wires: []conn.Wire{wire}}, service)
	require.NoError(t, err)
	return srv.Addr().String()
}

// The example states the classes that Java has; here they come from the .proto file.
func TestGeneratedMessagesHaveJavasClassNames(t *testing.T) {
	address := serve(t, echo.Wire, echo.Refresh.Handle(func(context.Context, echo.Request) (echo.Response, error) { return "", nil }))
	peer, err := conn.Dial(actortest.NewSystem(t), address, conn.ClientConfig{Wire: hadoop.Wire{}})
	require.NoError(t, err)
	supported, err := hadoop.Supports(t.Context(), peer, "Echo$Pb", suite.Refresh)
	require.NoError(t, err)
	assert.True(t, supported)
}

func TestGoHDFSClientStatsAFile(t *testing.T) {
	// The request is a path, and the response a status or nothing.
	nameNode := dispatch.Protocol{Name: "org.apache.hadoop.hdfs.protocol.ClientProtocol", Version: 1, Codec: protobuf.Codec}
	getFileInfo := dispatch.NewMethod[*wrapperspb.StringValue, *wrapperspb.BytesValue](nameNode, "getFileInfo")
	address := serve(t, hadoop.Wire{}, getFileInfo.Handle(func(ctx context.Context, path *wrapperspb.StringValue) (*wrapperspb.BytesValue, error) {
		switch path.Value {
		case "/secret":
			return nil, hadoop.ErrAccessControl
		case "/missing":
			return nil, nil
		}
		var status hdfs.FileStatus
		textErr := prototext.Unmarshal(fmt.Appendf(nil, `fileType: IS_FILE path: "" length: 42 permission {perm: 0640}
			owner: %q group: "staff" modification_time: 0 access_time: 0`, dispatch.InfoOf(ctx).Peer.Claim), &status)
		encoded, err := proto.Marshal(&status)
		return wrapperspb.Bytes(encoded), errors.Join(textErr, err)
	}))

	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{address}, User: "alice"})
	require.NoError(t, err)
	defer client.Close()
	info, err := client.Stat("/notes.txt")
	require.NoError(t, err)
	assert.Equal(t, "notes.txt 42 -rw-r----- alice", fmt.Sprint(info.Name(), " ", info.Size(), " ", info.Mode(), " ", info.(*hdfs.FileInfo).Owner()))
	_, err = client.Stat("/missing")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = client.Stat("/secret")
	assert.ErrorIs(t, err, fs.ErrPermission)
}

func TestGoHBaseClientPutsAndGetsCells(t *testing.T) {
	type (
		mutation = hbase.Cells[*pb.MutateRequest]
		row      = hbase.Cells[*pb.GetResponse]
	)
	service := dispatch.Protocol{Name: "ClientService", Codec: hbase.Codec}
	rows := make(map[string]mutation)
	address := serve(t, hbase.Wire{},
		dispatch.NewMethod[mutation, *pb.MutateResponse](service, "Mutate").Handle(func(_ context.Context, m mutation) (*pb.MutateResponse, error) {
			rows[string(m.Message.Mutation.Row)] = m
			return &pb.MutateResponse{Processed: new(true)}, nil
		}),
		dispatch.NewMethod[*pb.GetRequest, row](service, "Get").Handle(func(_ context.Context, g *pb.GetRequest) (row, error) {
			m, ok := rows[string(g.Get.Row)]
			if !ok {
				return row{}, dispatch.Kind(g.Get.Row)
			}
			return row{Message: &pb.GetResponse{Result: &pb.Result{AssociatedCellCount: m.Message.Mutation.AssociatedCellCount}}, Block: m.Block}, nil
		}))

	client := region.NewClient(address, region.RegionClient, 1, 0, "alice", 20*time.Second, nil)
	require.NoError(t, client.Dial(t.Context()))
	defer client.Close()
	do := func(call hrpc.Call, err error) hrpc.RPCResult {
		require.NoError(t, err)
		call.SetRegion(region.NewInfo(1, nil, []byte("t"), []byte("t,,1"), nil, nil))
		client.QueueRPC(call)
		return <-call.ResultChan()
	}

	require.NoError(t, do(hrpc.NewPutStr(t.Context(), "t", "r", map[string]map[string][]byte{"f": {"q": []byte("value")}})).Error)
	got := do(hrpc.NewGetStr(t.Context(), "t", "r"))
	require.NoError(t, got.Error)
	cells := got.Msg.(*pb.GetResponse).Result.Cell
	require.Len(t, cells, 1)
	assert.Equal(t, "r f:q value", fmt.Sprintf("%s %s:%s %s", cells[0].Row, cells[0].Family, cells[0].Qualifier, cells[0].Value))

	assert.IsType(t, region.RetryableError{}, do(hrpc.NewGetStr(t.Context(), "t", string(hbase.ErrCallQueueTooBig))).Error)
	assert.IsType(t, region.NotServingRegionError{}, do(hrpc.NewGetStr(t.Context(), "t", "org.apache.hadoop.hbase.NotServingRegionException")).Error)
}
