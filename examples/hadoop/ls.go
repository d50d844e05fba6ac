package main

//go:generate ./generate listing.proto

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	nameNode   = dispatch.Protocol{Name: "org.apache.hadoop.hdfs.protocol.ClientProtocol", Version: 1, Codec: protobuf.Codec}
	getListing = dispatch.NewMethod[*ListRequest, *ListResponse](nameNode, "getListing", dispatch.Idempotent)

	types = map[File_Type]fs.FileMode{File_DIRECTORY: fs.ModeDir, File_SYMLINK: fs.ModeSymlink}
)

func list(ctx context.Context, hdfs dispatch.Target, path string, out io.Writer) error {
	for after := []byte{}; ; {
		res, err := getListing.Call(ctx, hdfs, &ListRequest{Path: &path, StartAfter: after, NeedLocation: new(false)})
		if err != nil {
			return err
		}
		if res.Page == nil {
			return fmt.Errorf("%q: %w", path, fs.ErrNotExist)
		}
		for _, f := range res.Page.Files {
			mode := types[f.GetType()] | fs.FileMode(f.Permission.GetBits()).Perm()
			fmt.Fprintf(out, "%v %q %d %q\n", mode, f.GetOwner(), f.GetSize(), cmp.Or(string(f.Name), path))
			after = f.Name
		}
		if res.Page.GetRemaining() == 0 || len(res.Page.Files) == 0 {
			return nil
		}
	}
}
