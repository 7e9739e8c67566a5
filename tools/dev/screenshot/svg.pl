# SPDX-License-Identifier: GPL-2.0
# Turns the output of `tmux capture-pane -e -N` into SVG. It knows what `corralctl top` uses:
# bold, reverse, 256 foreground colours, and characters that take one place.
use strict;
use warnings;
use open qw(:std :encoding(UTF-8));
use utf8;

my ($cell, $line, $margin) = (8.4, 19, 14);
my ($paper, $ink) = ('#14171c', '#d5d9df');

# Shapes that must join up whatever the font: their top and height, as parts of a line.
my %shapes = ('─' => [0.5, 0.05], '━' => [0.45, 0.15]);
$shapes{chr(0x2580 + $_)} = [1 - $_ / 8, $_ / 8] for 1 .. 8;

sub colour {
	my ($index) = @_;
	return ($paper, '#e5534b', '#57ab5a', '#d9a93c')[$index] // $ink if $index < 16;
	return sprintf '#%02x%02x%02x', (8 + 10 * ($index - 232)) x 3 if $index >= 232;
	my @levels = map { int(($index - 16) / $_) % 6 } 36, 6, 1;
	return sprintf '#%02x%02x%02x', map { $_ && 55 + 40 * $_ } @levels;
}

my ($colour, $bold, $reverse) = ($ink, 0, 0);
my ($row, $columns, $body) = (0, 0, '');

sub set_style {
	my @codes = split /;/, shift || '0';
	while (defined(my $code = shift @codes)) {
		($colour, $bold, $reverse) = ($ink, 0, 0) if $code == 0;
		$bold = $code == 1 if $code == 1 || $code == 22;
		$reverse = $code == 7 if $code == 7 || $code == 27;
		$colour = colour($code - 30) if $code >= 30 && $code <= 37;
		$colour = colour((splice @codes, 0, 2)[1]) if $code == 38;
		$colour = $ink if $code == 39;
	}
}

sub rectangle {
	my ($column, $length, $top, $height) = @_;
	$body .= sprintf qq(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>\n),
		$column * $cell, ($row + $top) * $line, $length * $cell, $height * $line, $colour;
}

sub word {
	my ($column, $text) = @_;
	my $length = length $text;
	$text =~ s/([&<>])/'&#' . ord($1) . ';'/ge;
	$body .= sprintf qq(<text x="%.1f" y="%d" textLength="%.1f" fill="%s"%s>%s</text>\n),
		$column * $cell, $row * $line + 14, $length * $cell, $reverse ? $paper : $colour,
		$bold ? ' font-weight="bold"' : '', $text;
}

my $shape = join '', keys %shapes;
while (my $text = <STDIN>) {
	chomp $text;
	my $column = 0;
	for my $part (split /(\e\[[0-9;]*m)/, $text) {
		if ($part =~ /^\e\[(.*)m/) {
			set_style($1);
			next;
		}
		rectangle($column, length $part, 0, 1) if $reverse && length $part;
		while ($part =~ /(([$shape])\2*|[^ $shape]+)/g) {
			my ($start, $run, $repeated) = ($column + $-[0], $1, $2);
			$repeated ? rectangle($start, length $run, @{$shapes{$repeated}}) : word($start, $run);
		}
		$column += length $part;
	}
	$columns = $column if $column > $columns;
	$row++;
}

my ($width, $height) = (int($columns * $cell) + 2 * $margin, $row * $line + 2 * $margin);
print <<"END";
<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height" viewBox="0 0 $width $height">
<!-- SPDX-License-Identifier: GPL-2.0 -->
<title>corralctl top in a guest with modelled hardware</title>
<rect width="$width" height="$height" rx="8" fill="$paper"/>
<g transform="translate($margin $margin)" font-size="14"
 font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">
$body</g>
</svg>
END
