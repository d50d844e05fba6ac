package hadoop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

const tokenFileVariable = "HADOOP_TOKEN_FILE_LOCATION"

// TokenFile is for sasl.Config.Token. At each new connection, it reads the files that
// HADOOP_TOKEN_FILE_LOCATION lists, as YARN and "hdfs fetchdt" write them.
//
// It takes the token of that kind, such as "HDFS_DELEGATION_TOKEN" or "HBASE_AUTH_TOKEN",
// and of that service, such as "ha-hdfs:main". The service may be empty if the files
// hold tokens of that kind for only one.
func TokenFile(kind, service string) func(context.Context) (sasl.Token, error) {
	return func(context.Context) (sasl.Token, error) {
		paths := os.Getenv(tokenFileVariable)
		tokens, err := readTokenFiles(paths)
		if err != nil {
			return sasl.Token{}, err
		}
		tokens = slices.DeleteFunc(tokens, func(t storedToken) bool { return t.kind != kind || service != "" && t.service != service })
		if len(tokens) == 0 {
			return sasl.Token{}, fmt.Errorf("%w of the kind %s and the service %q in %s=%q", sasl.ErrNoToken, kind, service, tokenFileVariable, paths)
		}
		last := tokens[len(tokens)-1]
		for _, t := range tokens {
			// Java keeps one token under the addresses of both NameNodes too.
			if t.service != last.service && !bytes.Equal(t.token.Identifier, last.token.Identifier) {
				return sasl.Token{}, fmt.Errorf("%s has a %s for %q and one for %q; name the service", paths, kind, t.service, last.service)
			}
		}
		return last.token, nil
	}
}

type storedToken struct {
	token         sasl.Token
	kind, service string
}

func readTokenFiles(paths string) (all []storedToken, err error) {
	for path := range strings.SplitSeq(paths, ",") {
		path = strings.TrimSpace(path)
		if path == "" {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tokenFileVariable, err)
		}
		tokens, err := parseTokenFile(data)
		if err != nil {
			return nil, fmt.Errorf("%s is not a token file of Hadoop: %w", path, err)
		}
		all = append(all, tokens...)
	}
	return all, nil
}

// parseTokenFile reads Java's Credentials, and passes over its secret keys.
func parseTokenFile(data []byte) ([]storedToken, error) {
	if rest, ok := bytes.CutPrefix(data, []byte("HDTS\x00")); ok {
		return parseWritableTokens(&writable.Input{Buf: rest})
	}
	if rest, ok := bytes.CutPrefix(data, []byte("HDTS\x01")); ok {
		return parseProtobufTokens(rest)
	}
	return nil, errors.New("it does not start with HDTS and the version 0 or 1")
}

func parseWritableTokens(in *writable.Input) (tokens []storedToken, err error) {
	for left := in.VInt(); left > 0 && in.Err == nil; left-- {
		in.Text() // the alias
		token := sasl.Token{Identifier: []byte(in.Text()), Password: []byte(in.Text())}
		tokens = append(tokens, storedToken{token, in.Text(), in.Text()})
	}
	return tokens, in.Err
}

// parseProtobufTokens reads a CredentialsProto.
func parseProtobufTokens(data []byte) (tokens []storedToken, err error) {
	message, _, err := javarpc.Delimited(data)
	if err != nil {
		return nil, errors.New("it is cut short")
	}
	f := javarpc.Read(message)
	for f.Next() {
		if f.Num == 1 {
			t := javarpc.Read(f.Nested().Find(2).Bytes)
			token := sasl.Token{Identifier: t.Find(1).Bytes, Password: t.Find(2).Bytes}
			tokens = append(tokens, storedToken{token, string(t.Find(3).Bytes), string(t.Find(4).Bytes)})
		}
	}
	return tokens, f.Err
}
