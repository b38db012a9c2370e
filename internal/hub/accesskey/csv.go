package accesskey

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
)

// readCSV reads the console's downloads, also once a spreadsheet has saved them with its own separator.
func readCSV(text string) fields {
	var found fields
	for _, separator := range ",;\t|" {
		if strings.ContainsRune(text, separator) {
			found = append(found, readRows(text, separator)...)
		}
	}
	return found
}

func readRows(text string, separator rune) fields {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.Comment = '#'
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.ReuseRecord = true

	var found fields
	header := noColumns()
	for !found.full() {
		row, err := reader.Read()
		if err != nil { // With lazy quotes and rows of any length, that is the end.
			break
		}
		for i := range row {
			row[i] = strings.Trim(row[i], " \t\"'")
		}

		if named := columnsNamedIn(row); named.areIn(row) {
			header = named
			continue
		}
		if at := columnsOf(row, header); at.areIn(row) {
			line, _ := reader.FieldPos(0)
			found.add(idHalf, row[at.id], fmt.Sprint("row ", line))
			found.add(secretHalf, row[at.secret], fmt.Sprint("row ", line))
		}
	}
	return found
}

// columns says where in a row the halves of a key are. A column that is not known is -1.
type columns struct {
	id, secret int
}

func noColumns() columns { return columns{id: -1, secret: -1} }

func (c columns) areIn(row []string) bool {
	return c.id >= 0 && c.secret >= 0 && c.id < len(row) && c.secret < len(row)
}

func columnsNamedIn(header []string) columns {
	return columns{
		id:     slices.IndexFunc(header, func(cell string) bool { return halfNamed(cell) == idHalf }),
		secret: slices.IndexFunc(header, func(cell string) bool { return halfNamed(cell) == secretHalf }),
	}
}

// columnsOf returns the header's columns, unless the row has a form that needs no header.
func columnsOf(row []string, header columns) columns {
	beginsWithKey := len(row) >= 2 && looksLikeID(row[0]) && isSecret(row[1])
	if beginsWithKey && (header == noColumns() || len(row) == 2) {
		return columns{id: 0, secret: 1}
	}
	if len(row) >= 4 && row[0] == "ACCESSKEY" { // aws iam create-access-key --output text
		return columns{id: 1, secret: 3}
	}
	return header
}
