// Command gen prints the Go form of a C++ header in allocator/abi. It understands only the few kinds of
// line that the headers use, and refuses any other.
// Imports: none.
package main

import (
	"flag"
	"fmt"
	"go/format"
	"io"
	"os"
	"regexp"
	"strings"
)

var (
	ignoredLine  = regexp.MustCompile(`^(#pragma once|#include <stdint.h>|#include "abi/\w+\.h"|namespace .* \{|\})$`)
	constantLine = regexp.MustCompile(`^constexpr \w+ k(\w+)(?:\[\])? = (.+);$`)
	enumLine     = regexp.MustCompile(`^enum class (\w+) : (uint\d+)_t \{$`)
	memberLine   = regexp.MustCompile(`^k(\w+) = (\d+),$`)
	structLine   = regexp.MustCompile(`^struct (\w+) \{$`)
	fieldLine    = regexp.MustCompile(`^(\w+) (\w+)((?:\[\w+\])*);$`)
	wordStart    = regexp.MustCompile(`([a-z])([A-Z])`)
	initialism   = regexp.MustCompile(`(Id|Io|Cpu|Pid|Crc)([A-Z0-9]|$)`)
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func run() error {
	name := flag.String("header", "segment.h", "the name of the header on standard input")
	goPackage := flag.String("package", "abi", "the package to generate")
	flag.Parse()
	header, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	source, err := translate(*name, *goPackage, string(header))
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(source)
	return err
}

type translator struct {
	lines   []string
	comment []string // waiting for the declaration below it
	enum    string   // being translated, or empty
	members []string // of that enum, as the header spells them
}

func translate(name, goPackage, header string) ([]byte, error) {
	t := translator{lines: []string{"// Code generated from allocator/abi/" + name + ". DO NOT EDIT.", "", "package " + goPackage}}
	for index, line := range strings.Split(header, "\n") {
		if !t.add(strings.TrimSpace(line)) {
			return nil, fmt.Errorf("line %d is not a constant, enum or plain struct: %s", index+1, line)
		}
	}
	return format.Source([]byte(strings.Join(t.lines, "\n")))
}

func (t *translator) add(line string) bool {
	code, remark, hasRemark := strings.Cut(line, "//")
	code = strings.TrimSpace(code)
	if hasRemark {
		remark = " //" + remark
	}
	switch {
	case code == "" && hasRemark:
		t.comment = append(t.comment, remark)
	case code == "" || ignoredLine.MatchString(code):
		t.comment = nil
		t.lines = append(t.lines, "")
	default:
		declaration := t.declare(code)
		if declaration == "" {
			return false
		}
		t.lines = append(append(t.lines, t.comment...), declaration+remark)
		t.comment = nil
	}
	return true
}

func (t *translator) declare(code string) string {
	if m := constantLine.FindStringSubmatch(code); m != nil {
		return fmt.Sprintf("const %s = %s", goName(m[1]), strings.ReplaceAll(m[2], "'", "_"))
	}
	if m := enumLine.FindStringSubmatch(code); m != nil {
		t.enum, t.members = m[1], nil
		return fmt.Sprintf("type %s %s\n\nconst (", m[1], m[2])
	}
	if m := memberLine.FindStringSubmatch(code); m != nil {
		t.members = append(t.members, m[1])
		return fmt.Sprintf("%s%s %[1]s = %[3]s", t.enum, goName(m[1]), m[2])
	}
	if m := structLine.FindStringSubmatch(code); m != nil {
		t.enum = ""
		return fmt.Sprintf("type %s struct {", m[1])
	}
	if m := fieldLine.FindStringSubmatch(code); m != nil {
		return fmt.Sprintf("%s %s%s", goName(m[2]), goName(strings.ReplaceAll(m[3], "[k", "[")), goType(m[1]))
	}
	switch {
	case code != "};":
		return ""
	case t.enum == "":
		return "}"
	}
	return ")\n\n" + t.stringMethod()
}

func (t *translator) stringMethod() string {
	lines := []string{fmt.Sprintf("func (v %s) String() string {\nswitch v {", t.enum)}
	for _, member := range t.members {
		snakeCase := strings.ToLower(wordStart.ReplaceAllString(member, "${1}_$2"))
		lines = append(lines, fmt.Sprintf("case %s%s:\nreturn %q", t.enum, goName(member), snakeCase))
	}
	return strings.Join(append(lines, "}\nreturn \"unknown\"\n}"), "\n")
}

func goType(name string) string {
	if name == "double" {
		return "float64"
	}
	return strings.TrimSuffix(name, "_t")
}

func goName(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		if word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return initialism.ReplaceAllStringFunc(strings.Join(words, ""), strings.ToUpper)
}
