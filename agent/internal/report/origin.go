package report

import (
	"path"
	"regexp"
	"slices"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// An origin is whose code a frame is. The greater it is, the more the frame tells the program's owner.
type origin int

const (
	machinery       origin = iota // an interpreter, a runtime's allocator, or what calls main
	standardNative                // libc, containers, and wrappers of malloc
	standardManaged               // the standard library of Python, Ruby, JavaScript, Java or Go
	libraryNative
	ownSourceless // in the program's own binary, and without a line
	libraryManaged
	ownNative
	ownManaged
)

var (
	managedExtensions = strings.Fields(".py .rb .rake .ru .erb .js .mjs .cjs .jsx .ts .tsx .go")
	jvmExtensions     = strings.Fields(".java .kt .scala .groovy .clj")

	libraryScripts  = regexp.MustCompile(`(^|/)(site-packages|dist-packages|node_modules|gems|vendor|vendor_ruby|pkg/mod|\.yarn)/|@v\d|(^|/)s?bin/[^/.]+$|^<string>$`)
	standardScripts = regexp.MustCompile(`/lib(64)?/(python\d[.\d]*t?|ruby)/|^(<frozen |<internal:|node:)`)

	standardJVM = regexp.MustCompile(`^(java|javax|jdk|sun|com\.sun|kotlin|kotlinx|scala|groovy|clojure)[./]`)
	libraryJVM  = regexp.MustCompile(`^(jakarta|reactor|akka|okhttp3|okio|ch\.qos|io\.(netty|grpc|micrometer|micronaut|quarkus|vertx|undertow|lettuce|opentelemetry|prometheus)|` +
		`com\.(google|fasterxml|zaxxer|mysql|mongodb|github\.benmanes)|org\.(apache|springframework|eclipse|hibernate|jboss|glassfish|slf4j|postgresql|h2|json|rocksdb))[./]`)
	// By package, since -trimpath leaves no directory to go by.
	standardGo = regexp.MustCompile(`^(archive|bufio|bytes|cmp|compress|container|context|crypto|database|debug|embed|encoding|errors|expvar|flag|fmt|go|hash|html|` +
		`image|index|internal|io|iter|log|maps|math|mime|net|os|path|reflect|regexp|slices|sort|strconv|strings|sync|syscall|text|time|unicode|unique|vendor|weak)(/|\.[^/]*$|\.[^/]*\[)`)

	interpreters    = regexp.MustCompile(`^(lib)?(python[\d.]*[dt]*|ruby[-\d.]*|nodejs|node|v8\w*|jvm|java|jli|perl[\d.]*|php[-\w.]*|uwsgi)(\.so[.\d]*)?$`)
	standardModules = regexp.MustCompile(`^(lib(c|m|dl|pthread|stdc\+\+|c\+\+|c\+\+abi|gcc_s|ffi)[-.]|ld-)`)
	standardSources = regexp.MustCompile(`/include/c\+\+/|/library/(alloc|core|std)/src/|/hashbrown[-/]`)
	standardNames   = regexp.MustCompile(`^<?(std::|__gnu_cxx::|operator new|alloc::|core::|hashbrown::|__rust_|__rdl_)`)
	// Such as xmalloc, g_malloc0, ngx_palloc, OPENSSL_zalloc and Arena::Allocate, but not allocate_session.
	wrapperNames = regexp.MustCompile(`(?i)(^|::)_*([a-z0-9]+_)?[a-z0-9]*(alloc|allocate|strn?dup|memdup|memalign)_?(0|2|64|n|zero|raw|aligned|array|usable|internal)?$`)

	libraryModules = regexp.MustCompile(`^(/usr|/usr/local)?/lib(32|64)?/.*\.so[.\d]*$|/(site-packages|dist-packages|lib-dynload|node_modules|gems|lib/ruby|jvm|[a-z]*conda\d?)/`)
	librarySources = regexp.MustCompile(`^/usr/(local/)?include/|(^|/)(third[-_]?party|vendor|_deps|vcpkg_installed|\.conan2?|\.cargo/registry)/`)
)

func originOf(frame *agentv1.Frame) origin {
	switch extension := path.Ext(frame.File); {
	case extension == ".go" && (strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/runtime/")):
		return machinery
	case extension == ".go" && standardGo.MatchString(frame.Function):
		return standardManaged
	case slices.Contains(jvmExtensions, extension):
		return managedOrigin(libraryJVM.MatchString(frame.Function), standardJVM.MatchString(frame.Function))
	case isManaged(frame):
		return managedOrigin(libraryScripts.MatchString(frame.File), standardScripts.MatchString(frame.File))
	}
	return nativeOrigin(frame)
}

// A script need have no extension, but all compiled sources do.
func isManaged(frame *agentv1.Frame) bool {
	extension := path.Ext(frame.File)
	return slices.Contains(managedExtensions, extension) || slices.Contains(jvmExtensions, extension) || standardScripts.MatchString(frame.File) && frame.Module == "" ||
		frame.File != "" && extension == "" && frame.Module == "" && !standardSources.MatchString(frame.File) && !librarySources.MatchString(frame.File)
}

// Installed packages lie inside the standard library's directory, so they are asked about first.
func managedOrigin(library, standard bool) origin {
	switch {
	case library:
		return libraryManaged
	case standard:
		return standardManaged
	}
	return ownManaged
}

func nativeOrigin(frame *agentv1.Frame) origin {
	module, name := path.Base(frame.Module), ShortName(frame.Function)
	switch {
	case interpreters.MatchString(module), IsStartUp(frame), frame.Module == "" && (frame.Function == "" || frame.Function == "..."):
		return machinery
	case standardModules.MatchString(module), standardSources.MatchString(frame.File), wrapperNames.MatchString(name),
		frame.File == "" && standardNames.MatchString(name):
		return standardNative
	case libraryModules.MatchString(frame.Module), librarySources.MatchString(frame.File):
		return libraryNative
	case frame.File == "":
		return ownSourceless
	}
	return ownNative
}

// IsStartUp is true of what calls main or a thread's function.
func IsStartUp(frame *agentv1.Frame) bool {
	return frame.Function == "_start" || frame.Function == "start_thread" || strings.HasPrefix(frame.Function, "__libc_start_")
}
