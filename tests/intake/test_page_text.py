import pytest

from trimtab.intake.reducers import html_text

MENU = "<aside><a href='/a'>Pricing</a> <a href='/b'>Careers</a></aside>"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>6</sup> files for $19<sup>99</sup>.", "10^6 files for $19^99."),
        ("x<sup>2</sup>y, 10<sup>-3</sup>, 101<sub>2</sub>", "x^{2}y, 10^{-3}, 101_2"),
        ("H<sub>2</sub>O on the 3<sup>rd</sup><sup></sup>", "H2O on the 3rd"),
        ("<span>19</span><span>99</span> or 1<b>5</b>", "19 99 or 15"),
        ("Now <del>55 <b>GBP</b></del> 40", "Now ~~55~~ ~~GBP~~ 40"),
        ("<s><p>Free returns.</p><p>Free calls.</p></s>", "~~Free returns.~~\n~~Free calls.~~"),
        ("<i style='text-decoration: line-through'>9</i> or 7", "~~9~~ or 7"),
        (
            "<style>a:::b, {text-decoration:line-through} .was{text-decoration:line-through}</style><p class=was>9",
            "~~9~~",
        ),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "$(1)/(x^2)$"),
        ("<math alttext='a^2'><mi>a</mi><mn>2</mn></math>", "$a^2$"),
        ("<span class=katex><math><msqrt><mn>2</mn></msqrt></math><span>2</span></span>", "$sqrt(2)$"),
        ("So <script type='math/tex'>E=mc^2</script>", "So $E=mc^2$"),
        ("<p>Dose <img alt='5 mg'><img src=a.png></p>", "Dose [image: 5 mg]"),
        (f"<p>Fill it.</p><aside>Never add acid.</aside>{MENU}", "Fill it.\nNever add acid."),
        (f"<p>Sign in</p><div role=alert>Recalled.</div><main>Fill it.</main>{MENU}", "Recalled.\nFill it."),
        ("<div class='page nav'><main>Fill it.</main></div>", "Fill it."),
        ("<ol start=4><li>Open<ul><li>slowly</ul><li>Pour</ol>", "4. Open\n- slowly\n5. Pour"),
        ("<h3><button aria-expanded=false>Is it safe?</button></h3>No.<button>Buy</button>", "### Is it safe?\nNo."),
        (
            "<table><tr><td rowspan=2>EU<td>S<td>4<tr><td colspan=2>free<tr><td>US<td><td>6</table>",
            "EU | S | 4\nEU | free | free\nUS | | 6",
        ),
    ],
)
def test_a_page_says_the_same_as_text(html, text):
    assert html_text(html) == text
