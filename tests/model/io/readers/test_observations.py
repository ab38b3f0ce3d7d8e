"""Point observations are read from CSV files in many formats, or rejected with a reason."""

import numpy as np
import pytest

from undertow.model import DAY, read_observations

PLAIN = """station,date,lon,lat,depth (m),temperature (°C),error
A,2024-01-05,-40.5,30.25,5,20.125,0.1
B,2024-01-17,10,-45.5,1500,4.5,0.05
"""
EXPECTED = [[-40.5, 30.25, -5, 20.125, 0.1, 0], [10, -45.5, -1500, 4.5, 0.05, 12 * DAY]]


@pytest.fixture
def read(tmp_path):
    def read(text, quantity="temperature", column="", encoding="utf-8", **options):
        (tmp_path / "casts.csv").write_bytes(text.encode(encoding))
        return read_observations(f"{tmp_path / 'casts.csv'}{column}", quantity, **options)

    return read


def dated(first, second):
    return PLAIN.replace("2024-01-05", first).replace("2024-01-17", second)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.upper(),
        PLAIN.replace(",", "\t").replace("\n", "\r\n"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ";").replace(".", ","),
        "Casts, winter 2024\n\n" + PLAIN.replace("\n", "\n,,,,,,\n") + "Source: a ship\n",
        PLAIN.replace("1500", '"1,500"'),
        PLAIN.replace("-40.5,30.25", "40.5W,30°15'N").replace("-45.5", "45.5 S"),
        PLAIN.replace("temperature (°C)", "Temp_K")
        .replace("20.125", "293.275")
        .replace("4.5,", "277.65,"),
        PLAIN.replace(" (m)", "").replace(" (°C),error", ",error\n,UTC,degrees_east,-,m,degC,-"),
        PLAIN + "C,2024-01-06,0,0,0,#N/A,\nD,2024-01-06,0,0,0,-999,\n",
        dated("05/01/2024", "17/01/2024"),
        dated("1/5/24", "1/17/24"),
        dated("05.01.2024 00:00", "17.01.2024 00:00"),
        dated("5-Jan-2024", '"January 17, 2024"'),
        dated("2024-01-05T01:00:00+01:00", "2024-01-17T00:00Z"),
        dated("20240105", "20240117"),
        dated("45296", "45308"),
        dated("2024,1,5", "2024,1,17").replace("date", "Year,Month,Day"),
        dated("2024,5", "2024,17").replace("date", "year,day of year"),
        dated("2024-01-05,0000", "2024-01-17,0000").replace("date", "date,time"),
        dated("01/05/2024,12:00 AM", "01/17/2024,00:00").replace("date", "mon/day/yr,hh:mm"),
        dated("4", "16").replace("date", "obs_time (days since 2024-01-01)"),
        "# lon,lat and more were logged by hand\n" + PLAIN.replace("-40.5", "\u221240.5"),
        dated("0", "12").replace("date", "time [days]"),
    ],
)
def test_spellings(read, text):
    found = read(text)
    assert list(found) == ["x", "y", "z", "value", "error", "time"]
    np.testing.assert_allclose(found, EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    np.testing.assert_allclose(read(PLAIN, encoding=encoding), EXPECTED)


def test_what_is_absent_and_what_is_converted(read):
    found = read("x (km),y (km),SSH (cm)\n1,2,30\n", "sea_level")
    np.testing.assert_allclose(found, [[1000, 2000, 0, 0.3, np.nan, np.nan]])
    assert read("x,y,ssh_cm,ssh_error\n1,2,30,5\n", "sea_level").error[0] == 0.05


def test_choices(read):
    assert read(PLAIN, start="2024-01-01").time[0] == 4 * DAY
    text = dated("01/02/2024", "01/03/2024")
    assert [read(text, dayfirst=way).time[1] / DAY for way in (True, False)] == [29, 1]
    assert read(text.replace("date", "date (mm/dd/yyyy)")).time[1] == DAY
    assert read("x,y,a,b\n1,2,3,4\n", None, ":B").value[0] == 4
    assert read("x;y;a\n1;2;3,125\n", None, decimal=",").value[0] == 3.125


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dated("01/02/2024", "01/03/2024"), "line 2: `date` is '01/02/2024'.*dayfirst"),
        (dated("13/01/2024", "01/17/2024"), "line 3.*the day must come first"),
        (dated("2024-01-05", "soon"), "line 3.*not a date"),
        (PLAIN.replace(".", ","), "line 2.*decimal commas"),
        (PLAIN.replace("4.5,", "about 4,"), "line 3.*not a number"),
        (PLAIN.replace("lon,lat", "lat,lon").replace(",10,", ",170,"), "beyond 90 degrees"),
        (PLAIN.replace("lat,", "north,"), "no row of headings with longitude and latitude"),
        ("x,y,a,b\n1,2,3,4\n", "it has a, b.*FILE:COLUMN"),
        ("x;y;a\n1;2;3,125\n", "decimals or thousands"),
        ("x;y;depth;a\n1;2;5;0,5\n1;2;1,200;0,5\n", "line 3.*decimals or thousands"),
        ("x,y,a\n", "no observations"),
    ],
)
def test_errors_name_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, None)
