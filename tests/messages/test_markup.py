import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textsift.messages.markup import read_html


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<p>one</p>\n<p>two<br>three<br/>four</p>", "one\ntwo\nthree\nfour"),
        ("fr<b>e</b><!-- x --><span>e</span><wbr>dom", "freedom"),
        (" a \n\t b ", "a b"),
        ("<pre>a\nb</pre>c\nd", "a\nb\nc d"),
        ("<ul><li>a<li>b</ul><table><tr><td>c<td>d<tr><td>e</table>", "a\nb\nc d\ne"),
        ("a &amp; b &lt;i&gt; &#x4f60;&#22909 &amp;amp; R&D &nosuch;", "a & b <i> 你好 &amp; R&D &nosuch;"),
        ("&#" + "0" * 5000 + "102;ree &#" + "9" * 5000 + ";", "free \ufffd"),
        ("a<script>if (1<2) {}</script><style>p {}</style>b", "ab"),
        ('see<img src="a.png" alt="a &quot;cat&quot;">here', 'see a "cat" here'),
        ("1 < 2 and I <3 you >_<", "1 < 2 and I <3 you >_<"),
        ("a<!-->b<!--x--!>c<![if x]>d<![nosuch[>e<?x?>f<!doctype html>", "abcdef"),
        ("hello <b free prize", "hello <b free prize"),
        ("hello <!-- free prize", "hello <!-- free prize"),
        ("hello <script>free prize", "hello free prize"),
        ("<div>" * 20_000 + "deep", "deep"),
        ("", ""),
        ("<script>1</script x><p>shown</p><script>2</script>", "shown"),
        ("<style>1</STYLE/>shown<style>2</style>", "shown"),
        ("<script><!--<script></script>hidden--></script>shown", "shown"),
        ("<textarea><!--</textarea><p>shown</p>-->", "<!--\nshown\n-->"),
        *((f"<{tag}><!--</{tag}> shown -->", "<!-- shown -->") for tag in ("xmp", "iframe", "noscript", "noembed")),
        ("<plaintext><!-- shown -->", "<!-- shown -->"),
        ("<svg><style><p>shown</p></style></svg>", "shown"),
        ("<svg><script/></svg>shown<script></script>", "shown"),
        ("<svg><text><![CDATA[shown]]></text></svg>", "shown"),
        ("<math><style>shown</style></math>", "shown"),
        ("<table>sh<tr><td>cell</td></tr>own</table>", "shown\ncell"),
        ("sh</div>o<td>wn", "shown"),
        ('<input value="shown"><input type=hidden value=no><iframe srcdoc="too"></iframe>', "shown too"),
        ("a\U0010fffd <!-- shown", "a\ufffd <!-- shown"),
    ],
    ids=lambda value: value[:30],
)
def test_the_visible_text(source, text):
    assert read_html(source).text == text


def test_links_are_kept_apart_from_the_text():
    visible = read_html("<A HREF='https://a.example/?x=1&amp;y=2' href=/second>here</A><img src=//b.example/c.png>")
    assert (visible.text, visible.links) == ("here", ["https://a.example/?x=1&y=2", "//b.example/c.png"])


def test_a_link_that_the_parser_copies_is_given_once():
    assert read_html("<p><a href=//a.example>one" + "<p>more" * 50).links == ["//a.example"]


def test_a_word_points_to_its_own_place_and_not_to_the_same_letters_in_markup():
    source = "<a title=free>a</a>\r\n\r\n<script>free</script>&lt;<!-- free --></x free>free"
    visible = read_html(source)
    assert visible.source_span(visible.text.index("free"), len(visible.text)) == (len(source) - 4, len(source))


PIECES = "< > </ <p> <b> </b> <!-- --> <![ <! <? <a href= <img alt= ' \" & &amp; &# 9 ; <script> </script> a 你".split()
PIECES += "<table> <td> </table> <textarea> </textarea> <svg> <pre>".split()


@given(st.lists(st.sampled_from([*PIECES, " ", "\n", "\r"]) | st.text(st.characters(), max_size=3), max_size=30))
def test_every_character_of_any_input_points_to_its_source(pieces):
    source = "".join(pieces)
    visible = read_html(source)
    for place, character in enumerate(visible.text):
        written = source[slice(*visible.source_span(place, place + 1))]
        assert character in written + html.unescape(written) or (character in " \n" and not written)
