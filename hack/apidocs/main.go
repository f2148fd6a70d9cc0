// Command apidocs prints the API reference, from the types in the folder that its argument names.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// declaration is one of the API's types.
type declaration struct {
	name, doc string
	// fields are nil for a type that is a string.
	fields *ast.FieldList
	// markers are the lines that start with +, in the comment or in the one above it.
	markers []string
}

// marker returns the rest of the first one that has the prefix.
func (d *declaration) marker(prefix string) (string, bool) {
	for _, marker := range d.markers {
		if rest, found := strings.CutPrefix(marker, prefix); found {
			return rest, true
		}
	}
	return "", false
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: apidocs DIR")
	}
	types, err := readTypes(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var kinds []*declaration
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if _, isKind := types[name].marker("+genclient"); isKind {
			kinds = append(kinds, types[name])
		}
	}
	fmt.Print(render(kinds, types))
}

func readTypes(dir string) (map[string]*declaration, error) {
	names, err := filepath.Glob(filepath.Join(dir, "*_types.go"))
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("%s has no *_types.go", dir)
	}
	types, positions := map[string]*declaration{}, token.NewFileSet()
	for _, name := range names {
		file, err := parser.ParseFile(positions, name, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		comments := ast.NewCommentMap(positions, file, file.Comments)
		for _, node := range file.Decls {
			group, ok := node.(*ast.GenDecl)
			if !ok || group.Tok != token.TYPE {
				continue
			}
			spec := group.Specs[0].(*ast.TypeSpec)
			d := &declaration{name: spec.Name.Name}
			d.doc, d.markers = readComments(comments[group]...)
			if structure, ok := spec.Type.(*ast.StructType); ok {
				d.fields = structure.Fields
			}
			types[d.name] = d
		}
	}
	return types, nil
}

// readComments returns the prose on one line.
func readComments(groups ...*ast.CommentGroup) (prose string, markers []string) {
	var words []string
	for _, group := range groups {
		for line := range strings.Lines(group.Text()) {
			if strings.HasPrefix(line, "+") {
				markers = append(markers, strings.TrimSpace(line))
			} else {
				words = append(words, strings.Fields(line)...)
			}
		}
	}
	return strings.Join(words, " "), markers
}
