package syntax

import (
	"bytes"
	"fmt"
	"math"
	"time"
)

// IsTime reports whether t is one of CBOR's tags for a time.
func (t Token) IsTime() bool { return t.Kind == Tag && (t.N == tagTimeText || t.N == TagTimeSeconds) }

// Time reads the time that the latest token, t, begins.
func (s *Scanner) Time(t Token, into *time.Time) error {
	switch {
	case t.Kind == Null && s.format == CBOR:
		return nil
	case t.Kind == Tag && t.N == tagTimeText:
		t = s.Next()
	case t.Kind == Tag && t.N == TagTimeSeconds:
		seconds, err := s.Float(s.Next(), 64)
		if err != nil {
			return err
		}
		*into, err = fromSeconds(seconds)
		return err
	}
	if t.Kind != Text {
		return s.Mismatch("a time (RFC 3339 text, or seconds with CBOR tag 1)", t)
	}
	text := s.Content(t, nil)
	err := into.UnmarshalText(text)
	if err != nil {
		return fmt.Errorf("want a time such as 2030-01-31T12:00:00Z, got %.50q", text)
	}
	return nil
}

func fromSeconds(seconds float64) (time.Time, error) {
	const year0, year10000 = -62_167_219_200, 253_402_300_800
	if math.IsNaN(seconds) || seconds < year0 || seconds >= year10000 {
		return time.Time{}, fmt.Errorf("%v seconds since 1970 is outside the years 0 to 9999", seconds)
	}
	whole, fraction := math.Modf(seconds)
	t := time.Unix(int64(whole), int64(math.Round(fraction*1e9))).UTC()
	// A float64 holds today's times to a quarter of a microsecond. The rest is noise.
	if rounded := t.Round(time.Microsecond); float64(rounded.UnixMicro())/1e6 == seconds {
		return rounded, nil
	}
	return t, nil
}

// appendRFC3339 gives the text that t.AppendText does, only faster. It also refuses
// the offsets that RFC 3339 would round, moving the instant.
func appendRFC3339(buf []byte, t time.Time) ([]byte, error) {
	_, offset := t.Zone()
	year, month, day := t.Date()
	switch {
	case offset%60 != 0:
		return buf, fmt.Errorf("the zone offset of %v is not in whole minutes; send it in UTC", t)
	case year < 0 || year > 9999 || max(offset, -offset) >= 24*60*60:
		return t.AppendText(buf) // it says what is out of range
	}
	hour, minute, second := t.Clock()
	buf = appendTwoDigits(buf, year/100)
	buf = appendTwoDigits(buf, year%100)
	buf = appendTwoDigits(append(buf, '-'), int(month))
	buf = appendTwoDigits(append(buf, '-'), day)
	buf = appendTwoDigits(append(buf, 'T'), hour)
	buf = appendTwoDigits(append(buf, ':'), minute)
	buf = appendTwoDigits(append(buf, ':'), second)
	buf = appendFraction(buf, t.Nanosecond())
	return appendOffset(buf, offset/60), nil
}

func appendTwoDigits(buf []byte, n int) []byte { return append(buf, '0'+byte(n)/10, '0'+byte(n)%10) }

// appendFraction leaves out trailing zeros, and the point if all are zero.
func appendFraction(buf []byte, nanoseconds int) []byte {
	if nanoseconds == 0 {
		return buf
	}
	buf = appendTwoDigits(append(buf, '.'), nanoseconds/1e7)
	buf = appendTwoDigits(buf, nanoseconds/1e5%100)
	buf = appendTwoDigits(buf, nanoseconds/1e3%100)
	buf = appendTwoDigits(buf, nanoseconds/10%100)
	return bytes.TrimRight(append(buf, '0'+byte(nanoseconds%10)), "0")
}

func appendOffset(buf []byte, minutes int) []byte {
	if minutes == 0 {
		return append(buf, 'Z')
	}
	sign := byte('+')
	if minutes < 0 {
		sign, minutes = '-', -minutes
	}
	buf = appendTwoDigits(append(buf, sign), minutes/60)
	return appendTwoDigits(append(buf, ':'), minutes%60)
}
