package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/fields"
)

var (
	nameNode   = dispatch.Protocol{Name: "org.apache.hadoop.hdfs.protocol.ClientProtocol", Version: 1, Codec: fields.Codec}
	getListing = dispatch.NewMethod[query, page](nameNode, "getListing", dispatch.Idempotent)
)

func list(ctx context.Context, hdfs dispatch.Target, path string, out io.Writer) error {
	for q := (query{path: path}); ; {
		p, err := getListing.Call(ctx, hdfs, q)
		if err != nil {
			return err
		}
		if !p.found {
			return fmt.Errorf("%q: %w", path, fs.ErrNotExist)
		}
		for _, f := range p.files {
			fmt.Fprintf(out, "%v %q %d %q\n", f.mode, f.owner, f.size, cmp.Or(f.name, path))
			q.after = f.name
		}
		if p.remaining == 0 || len(p.files) == 0 {
			return nil
		}
	}
}

// query is a GetListingRequestProto.
type query struct{ path, after string }

func (q query) Append(buf []byte) []byte {
	buf = fields.AppendString(buf, 1, q.path)
	buf = fields.AppendString(buf, 2, q.after)
	return fields.AppendInt(buf, 3, 0) // without the blocks' locations
}

// page is a GetListingResponseProto.
type page struct {
	found     bool
	files     []file
	remaining uint64
}

func (p *page) Set(listing fields.Field) error {
	if listing.Num != 1 {
		return nil
	}
	p.found = true
	return fields.Read(listing.Bytes, func(f fields.Field) error {
		switch f.Num {
		case 1:
			p.files = append(p.files, file{})
			return fields.Read(f.Bytes, p.files[len(p.files)-1].set)
		case 2:
			p.remaining = f.Int
		}
		return nil
	})
}

// file is an HdfsFileStatusProto.
type file struct {
	mode        fs.FileMode
	name, owner string
	size        uint64
}

var types = map[uint64]fs.FileMode{1: fs.ModeDir, 3: fs.ModeSymlink}

func (s *file) set(f fields.Field) error {
	switch f.Num {
	case 1:
		s.mode |= types[f.Int]
	case 2:
		s.name = string(f.Bytes)
	case 3:
		s.size = f.Int
	case 4:
		return fields.Read(f.Bytes, func(bits fields.Field) error {
			s.mode |= fs.FileMode(bits.Int).Perm()
			return nil
		})
	case 5:
		s.owner = string(f.Bytes)
	}
	return nil
}
